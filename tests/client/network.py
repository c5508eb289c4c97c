"""A loopback proxy that breaks connections on cue."""

import contextlib
import socket
import socketserver
import threading


class Network(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.upstream = ("127.0.0.1", server.port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.cuts = []
        """Each in turn ends the first response that holds it, halfway through those bytes."""
        self.silent = False
        """Whether a cut connection stays open."""
        self.down = False
        """Whether requests are dropped."""
        self.dropped = 0
        self.sent = b""
        """All that clients have sent to the server."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.upstream) as upstream, contextlib.suppress(OSError):
            requests = threading.Thread(target=self._send, args=[upstream], daemon=True)
            requests.start()
            while data := upstream.recv(65536):
                if self.server.cuts and (start := data.find(self.server.cuts[0])) >= 0:
                    self.request.sendall(data[: start + len(self.server.cuts.pop(0)) // 2])
                    if self.server.silent:
                        requests.join()
                    return
                self.request.sendall(data)

    def _send(self, upstream):
        with contextlib.suppress(OSError):
            while data := self.request.recv(65536):
                if self.server.down:
                    self.server.dropped += 1
                    break
                self.server.sent += data
                upstream.sendall(data)
        with contextlib.suppress(OSError):
            upstream.shutdown(socket.SHUT_RDWR)
