"""The page, in the system's Chromium."""

import csv
import shutil
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
import uvicorn

from cautious import TextClassifier, TextTagger
from cautious._serve.server import listen
from cautious.cli._arguments import parse
from cautious.cli._serve import open_app

from ..test_labelling import topics
from .conftest import RECORDS, TAGGED, TICKETS, bare, columns
from .processes import Running
from .test_events import NEW, save_model
from .test_overview import CANCELLING

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)
PHONE = {"viewport": {"width": 360, "height": 720}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        yield (browser := driver.chromium.launch(executable_path=path))
        browser.close()


@pytest.fixture
def visit(browser):
    """No page may throw, break its policy, open a dialog, or load anything from elsewhere."""
    contexts, faults = [], []

    def open_page(service, **device):
        contexts.append(browser.new_context(**device))
        page, home = contexts[-1].new_page(), f"http://127.0.0.1:{service.port}/"
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda message: "Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: home in request.url or faults.append(request.url))
        page.goto(home)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@contextmanager
def served(line="m"):
    """In a thread, which starts sooner than a process. Playwright has this one's event loop."""
    ready = threading.Event()

    def run():
        try:
            with open_app(parse(["serve", *line.split()])) as app:
                servers.append(uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none")))
                ready.set()
                servers[0].run([listener])
        finally:
            ready.set()

    with listen("127.0.0.1", 0) as listener:
        servers, port = [], listener.getsockname()[1]
        (thread := threading.Thread(target=run)).start()
        ready.wait()
        try:
            yield Running(None, port)
        finally:
            servers[0].should_exit = True
            thread.join()


def shown(page):
    """The id of the question, once the page is ready for a key."""
    expect(page.locator("#review[aria-busy=false]")).to_be_visible()
    return page.locator("#text").get_attribute("data-id")


def press(page, *keys):
    for key in keys:
        shown(page)
        page.keyboard.press(key)
    return shown(page)


def labels(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="Overview").click()
        page.get_by_text("Labels as CSV").click()
    with open(download.value.path(), encoding="utf-8") as file:
        return {row["id"]: row["label"] for row in csv.DictReader(file)}


def test_reviewing_by_keyboard(visit):
    TextClassifier().fit(*columns(TICKETS[:100])).save("m")
    with served() as service:
        service.call("POST", "/decide", bare(TICKETS[100:106]))
        first = shown(page := visit(service))
        expect(page.locator("#text mark").first).to_be_visible()
        runner_up = page.locator(".choice .name").nth(1).inner_text()
        second = press(page, "1")
        assert press(page, "u") == first
        assert press(page, "2") == second
        third = press(page, "s")
        fourth = press(page, "/", *"LIV", "Enter")
        fifth = press(page, "n", *"bil", "Enter")
        sixth = press(page, *"gin", "Escape", *"logi", "Enter")
        press(page, "s")
        expect(page.locator("#counts")).to_have_text("104 learned 2 waiting")
        page.get_by_text("Show the 2 that you skipped").press("Enter")
        expect(page.locator("#question")).to_be_visible()
        assert shown(page) in (second, sixth)
        assert labels(page) == {first: runner_up, third: "delivery", fourth: "bil", fifth: "login"}


def test_two_reviewers_start_a_pool_of_records_from_nothing_one_on_a_phone(visit):
    with open("pool.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([[*bare(RECORDS)[0]], *(row.values() for row in bare(RECORDS))])
    with served("m --pool pool.csv --text subject,body --use all") as service:
        desktop, phone = visit(service), visit(service, **PHONE)
        ids = [shown(desktop), shown(phone)]
        ids.append(press(desktop, *"bug", "Enter"))
        phone.locator("#search").fill("billing")
        phone.locator(".choice").tap()
        expect(phone.locator(".choice")).to_have_count(2)
        ids.append(shown(phone))
        phone.get_by_role("option", name="bug").tap()
        assert len({*ids, shown(phone)}) == 5
        expect(phone.locator("#text dt").first).to_have_text("subject")
        expect(phone.locator("#undo")).to_be_in_viewport()
        assert labels(phone) == labels(desktop)
        assert [*labels(phone).values()] == ["bug", "billing", "bug"]
        assert phone.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("device", [{}, PHONE])
def test_a_name_is_asked_once_and_the_overview_undoes_and_erases(visit, device):
    Path("classes.txt").write_text("billing\ndelivery\n")
    with served("m --classes classes.txt --max-error 0.1") as service:
        texts = [{"id": f"T/{n}?", "text": f"parcel {n} for <b>customer</b>"} for n in range(3)]
        service.call("POST", "/decide", texts)
        page = visit(service, **device)
        page.get_by_label("Your name").press_sequentially("nurse 1\n")
        expect(page.locator("#new")).to_be_hidden()
        press(page, "2")
        page.reload()
        press(page, "1", "u", "1")
        expect(page.locator("#name-form")).to_be_hidden()
        page.get_by_role("link", name="Overview").click()
        expect(page.locator("#error-now")).to_contain_text("Not known yet")
        expect(page.locator("#annotators")).to_contain_text("nurse 1 2 labels")
        page.get_by_role("button", name="Undo…").click()
        page.get_by_role("button", name="Take back all").click()
        expect(page.locator("#annotators")).to_contain_text("Nobody")
        page.locator("#contains").press_sequentially("<B>customer\n")
        page.get_by_role("button", name="Erase all…").click()
        page.get_by_role("button", name="Erase all 3").click()
        expect(page.locator("#erased")).to_contain_text("Erased 3")
        assert service.call("GET", "/records") == []
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_tags(visit):
    TextTagger().fit(*columns(TAGGED)).save("m")
    with served() as service:
        id = service.call("POST", "/decide", {"text": "My card was charged twice"})["id"]
        shown(page := visit(service))
        expect(page.locator("[aria-selected=true] .name")).to_have_text(["billing"])
        second = page.locator(".choice .name").nth(1).inner_text()
        press(page, "1", "2", "n", *"zoo", "Enter", "Enter")
        assert labels(page) == {id: f"{second}|zoo"}


def test_the_token_is_asked_for(visit, monkeypatch):
    monkeypatch.setenv("CAUTIOUS_TOKEN", "s3cret")
    with served("m --pool tickets.csv") as service:
        page = visit(service)
        for token, then in ("wrong", "#token-wrong"), ("s3cret", "#question"):
            expect(page.locator("#token")).to_be_focused()
            page.keyboard.type(f"{token}\n")
            expect(page.locator(then)).to_be_visible()
        page.reload()
        assert shown(page) and len(labels(page)) == 320 and "s3cret" not in page.url


def test_markup_stays_text_and_a_failure_keeps_the_question(visit):
    markup = '<img src=x onerror="alert(1)"><script>alert(2)</script>'
    with served() as service:
        service.call("POST", "/labels", [{"text": markup, "label": markup}, TICKETS[0]])
        service.call("POST", "/decide", {"text": f"{markup}\0\ud800"})
        id = shown(page := visit(service))
        expect(page.locator("#text")).to_have_text(markup + r"\u0000\ud800")
        page.route("**/labels", lambda route: route.abort(), times=1)
        assert press(page, "1") == id
        expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
        press(page, "1")
        assert labels(page)[id] == markup
        expect(page.locator("#classes")).to_contain_text(markup)
        expect(page.locator("main img, main script")).to_have_count(0)


def test_the_overview_mends_a_label_and_names_a_new_class(visit):
    wrong = {"id": "w", "text": "My invoice was charged twice", "label": "login"}
    with served("m --max-error 0.1") as service:
        service.call("POST", "/labels", [*TICKETS[:250], wrong])
        service.call("POST", "/decide", bare(TICKETS[250:]) + [{"text": t} for t in CANCELLING])
        (page := visit(service)).get_by_role("link", name="Overview").click()
        expect(page.locator("#coverage-chart svg")).to_be_visible()
        expect(page.locator("#error-now")).to_contain_text("target 10.0%")
        suspect = page.locator("#suspects .item", has_text=wrong["text"]).first
        suspect.get_by_role("button", name="Change").click()
        expect(page.locator("#suspects")).to_contain_text("Changed to billing")
        page.locator("summary", has_text="membership").click()
        page.locator("details[open] .member").first.click()
        page.locator("details[open] form input").fill("leaving")
        page.keyboard.press("Enter")
        expect(page.locator("#classes")).to_contain_text("leaving")
        exported = labels(page)
    assert (exported["w"], [*exported.values()].count("leaving")) == ("billing", 8)


def test_the_page_says_when_the_model_needs_an_audit(visit):
    pool = topics(900, 2)
    known = pool[:400][pool.y[:400] < 2]
    model = TextClassifier(max_error=0.1).fit(known.X, known.y.tolist())
    model.save("ordinary")
    for text in pool.X[400:][pool.y[400:] >= 2]:
        model.decide(text)
    model.save("shifted")
    for name, is_shown in {"ordinary": False, "shifted": True}.items():
        with served(name) as service:
            page = visit(service)
            expect(page.locator("#counts")).to_contain_text("learned")
            expect(page.get_by_text("nothing is answered")).to_be_visible(visible=is_shown)
            page.close()


@pytest.mark.parametrize("device", [{}, PHONE])
def test_reviewing_events(visit, device):
    save_model()
    with served() as service:
        service.call("POST", "/decide", [row | {"memo": "<b>bold</b>"} for row in NEW[:90]])
        first, second, *_ = service.call("GET", "/questions")
        page = visit(service, **device)
        assert shown(page) == first["id"]
        reasons = sorted(first["evidence"], key=lambda reason: reason["weight"] < 0)
        expect(page.locator("#evidence li")).to_have_text([reason["text"] for reason in reasons])
        risk = page.locator("#risk").inner_text().removesuffix("% risk")
        assert float(risk) == pytest.approx(100 * first["risk"], abs=0.5)
        expect(page.locator("#text")).to_contain_text("<b>bold</b>")
        expect(page.locator("#new")).to_be_hidden()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        expect(page.locator(".choice .name")).to_have_text(["fraud", "ok"])
        page.get_by_role("option", name="fraud").click()
        expect(page.locator("#text")).to_have_attribute("data-id", second["id"])
        assert labels(page) == {first["id"]: "fraud"}
        expect(page.locator("#suspects")).to_be_hidden()
        expect(page.locator("#problem")).to_be_hidden()
