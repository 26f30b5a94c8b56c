"""The operator's console, in Chromium."""

from support.browser import Browser
from support.server import Server
from support.user import wait_until

MARKUP = "<img src=x onerror=document.title='run'>"


def sign_in(browser, server, token):
    browser.get(f"{server.url}/console")
    browser.execute_script("sessionStorage.clear()")
    browser.refresh()
    field = browser.wait_for("#sign-in:not([hidden]) input")
    field.send_keys(token + "\n")


def click(browser, text):
    script = (
        "[...document.querySelectorAll('button')].find(b => b.innerText == arguments[0]).click()"
    )
    browser.execute_script(script, text)


def test_an_operator_finds_a_session_reads_it_and_stops_it(me):
    server = Server(me, "--base-path", "/kernels", "--preload", "json")
    shop = server.new_token("--tenant", "shop")["token"]
    inspector = server.new_token("--inspect")

    def inspected():
        events = [each for each in server.audit if each["event"] == "inspected"]
        assert all((each["token"], each["tenant"]) == (inspector["id"], "shop") for each in events)
        return [each["what"] for each in events]

    def status():
        return server.request("GET", "/v1/sessions/chat-17", token=shop).json["status"]

    with Browser() as browser:
        sign_in(browser, server, shop)
        browser.until(lambda: "operator's token" in browser.text_of("#problem"))
        sign_in(browser, server, server.token)
        browser.until(
            lambda: "/kernels/v1/sessions/first/execute" in browser.text_of("#empty:not([hidden])")
        )

        server.execute("chat-17", f'raise ValueError("{MARKUP}")', token=shop)
        server.execute("report", "1")
        body = {"code": f"import time; time.sleep(600)  # {MARKUP}", "wait": False}
        server.request("POST", "/v1/sessions/chat-17/execute", json=body, token=shop)
        browser.until(lambda: "busy for" in browser.text_of("tbody"))
        assert "time.sleep" not in browser.text_of("tbody")
        kernel_id = server.request("GET", "/v1/sessions/chat-17", token=shop).json["kernel_id"]
        for method, what in ("GET", "cells"), ("POST", "interrupt"), ("POST", "rest"):
            assert server.request(method, f"/console/sessions/{kernel_id}/{what}").status == 403
        assert inspected() == []

        sign_in(browser, server, inspector["token"])
        browser.until(lambda: MARKUP in browser.text_of("tbody"))
        browser.wait_for("#search").send_keys("SHOP")
        browser.until(lambda: browser.text_of("#range") == "1–1 of 1")
        click(browser, "chat-17")
        browser.until(lambda: f"ValueError: {MARKUP}" in browser.text_of("#cells"))
        assert inspected() == ["running cell", "cells"]
        click(browser, "Put to rest")
        browser.until(lambda: "busy" in browser.text_of("#outcome"))
        click(browser, "Interrupt")
        wait_until(lambda: status() == "idle")
        click(browser, "Put to rest")
        browser.until(lambda: "at rest" in browser.text_of("tbody"))
        assert not browser.all("img") and browser.title == "kernelhost console"
