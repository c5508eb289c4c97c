PORT ?= 8000
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NODE_MODULES := $(if $(shell command -v npm),tests/js/node_modules examples/react/node_modules)
EXTRACT := makemessages --all --no-location --no-obsolete --no-wrap

.PHONY: demo test lint bench messages

demo: $(VENV)/.demo
	$(BIN)/python manage.py migrate --verbosity 0
	@echo "The demo is starting at http://127.0.0.1:$(PORT)/"
	$(BIN)/daphne --bind 127.0.0.1 --port $(PORT) project.asgi:application

test: $(VENV)/.dev $(NODE_MODULES)
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run

bench: $(VENV)/.dev benchmarks/node_modules
	$(BIN)/pip install --quiet 'pydantic-ai-slim[openai,ui]'
	$(BIN)/python -m benchmarks.compare $(ARGS)

messages: $(VENV)/.demo
	cd chat_stream && $(abspath $(BIN))/django-admin $(EXTRACT)
	$(BIN)/python manage.py $(EXTRACT) --ignore chat_stream --ignore tests --ignore benchmarks --ignore examples
	$(BIN)/python manage.py compilemessages --ignore '.venv*' --ignore node_modules

$(VENV)/.demo: requirements.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -r requirements.txt
	touch $@

$(VENV)/.dev: requirements-dev.txt $(VENV)/.demo
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@

%/node_modules: %/package.json
	cd $* && npm install --no-package-lock --no-audit --no-fund --loglevel error
	touch $@
