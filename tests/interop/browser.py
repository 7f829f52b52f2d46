"""Drives a headless Chromium through a pipe. It can reach nothing but loopback."""

import contextlib
import json
import os
import select
import subprocess
import time

OPTIONS = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-background-networking",
    "--remote-debugging-pipe",
    "--window-size=1440,1500",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
]


class Browser:
    def __init__(self, process):
        self.process, self.unread, self.calls, self.session, self.errors = process, b"", 0, {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        self.call("Runtime.enable")

    def call(self, method, **params):
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while True:
            while b"\0" not in self.unread:
                assert select.select([self.process.stdout], [], [], 120)[0], "Chromium is silent"
                more = os.read(self.process.stdout.fileno(), 1 << 20)
                assert more, "Chromium has ended"
                self.unread += more
            text, self.unread = self.unread.split(b"\0", 1)
            message = json.loads(text)
            if message.get("id") == self.calls:
                return message["result"]
            if message.get("method") in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled"):
                self.errors.append(message["params"])

    def value(self, script):
        reply = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        return None if "exceptionDetails" in reply else reply["result"].get("value")

    def until(self, script):
        for _ in range(600):
            if found := self.value(script):
                return found
            assert not self.errors
            time.sleep(0.05)
        raise AssertionError(f"{script} never held: {self.texts('small')}")

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll(`{selector}`)].map((n) => n.textContent)")

    def click(self, selector, effect, right=3, down=3):
        """Clicks as a mouse does, so many pixels from the element's corner, until `effect` holds.

        One click may miss, since the page's layout moves as plots and warnings arrive.
        """
        for _ in range(20):
            x, y = self.until(f"""{{ const node = document.querySelector(`{selector}`);
                node.scrollIntoView({{block: "center"}});
                const box = node.getBoundingClientRect(); [box.x, box.y] }}""")
            place = {"x": round(x) + right, "y": round(y) + down, "button": "left", "clickCount": 1}
            for kind in ("mouseMoved", "mousePressed", "mouseReleased"):
                self.call("Input.dispatchMouseEvent", type=kind, **place)
            if self.value(effect):
                return
            time.sleep(0.2)
        raise AssertionError(f"no click made {effect} hold: {self.value('location.search')}")


@contextlib.contextmanager
def browsing(folder, address):
    # Chromium takes requests on descriptor 3, and answers on 4.
    launch = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "chromium"]
    with subprocess.Popen(
        [*launch, *OPTIONS, f"--user-data-dir={folder}/browser"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as process:
        try:
            browser = Browser(process)
            browser.call("Page.navigate", url=address)
            yield browser
            assert not browser.errors
        finally:
            process.terminate()
