"""One background event loop a process, on which runs live and from which readers are fed."""
