#!/usr/bin/env python
import os
import sys
from importlib import import_module

import django
from django.core.management import execute_from_command_line

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "project.settings")
    if sys.argv[1:2] == ["chat"]:
        django.setup()
        import_module("project.startup").start()
    execute_from_command_line(sys.argv)
