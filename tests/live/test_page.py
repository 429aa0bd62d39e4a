"""Every control and lesson, in one session of headless Chromium.

With LAB_SCREENSHOTS=FOLDER, it also saves each state at a laptop's and a projector's width.
"""

import os
import shlex
import tomllib
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

import pytest
from lab_browser import CHROMIUM, LAPTOP, PATIENCE_MS, browser_page, drawn, visit

import dumbbell

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed"),
]

PROJECTOR = {"width": 1024, "height": 768}
PLUGIN = """
from dumbbell.interface import Sender

def start(o, s, c):
    c.cwnd = {window} * c.mss

steady = Sender(name="steady", start=start, summary="<img src=x onerror=alert(1)>")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    (folder / "steady.py").write_text(PLUGIN.format(window=10))
    (folder / "six.trace").write_text("2\n")
    return folder


@pytest.fixture(scope="module")
def lab(folder, no_plugins):
    named = {"plugin": folder / "steady.py", "trace": folder / "six.trace", "sender": "cubic,bbr"}
    with dumbbell.lab(**named, port=0, browser=False, wait=False) as running:
        yield running


@pytest.fixture(scope="module")
def session(lab):
    complaints = []
    with browser_page(permissions=["clipboard-read", "clipboard-write"]) as page:
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("dialog", lambda dialog: complaints.append(dialog.message))
        page.on("request", lambda r: lab.address[:-1] in r.url or complaints.append(r.url))
        visit(page, lab.address)
        yield page, complaints


@pytest.fixture
def page(session):
    page, complaints = session
    complaints.clear()
    go(page, "sender=cubic&sender=bbr")
    yield page
    assert complaints == []


def go(page, address):
    page.evaluate(
        """hash => new Promise(done => {
            addEventListener("hashchange", done, { once: true });
            history.replaceState(null, "", "#");
            location.hash = hash;
        })""",
        address,
    )
    drawn(page)


def look(page, name):
    """Wait for the charts, and save screenshots if they were asked for."""
    drawn(page)
    if folder := os.environ.get("LAB_SCREENSHOTS"):
        for screen, size in (("projector", PROJECTOR), ("laptop", LAPTOP)):
            page.set_viewport_size(size)
            page.evaluate("document.getElementById('large').click()")
            page.wait_for_timeout(100)
            page.screenshot(path=Path(folder, f"{screen}-{name}.png"))


def figure(page, name, column=0):
    drawn(page)
    tile = page.locator(".column").nth(column).locator(f".figures div:has(dt:text-is('{name}')) dd")
    return float(tile.evaluate("dd => dd.firstChild.data"))


def type_in(page, selector, text):
    page.fill(selector, text)
    page.press(selector, "Enter")
    drawn(page)


def shared(page):
    """The commands and the address that the page offers."""
    drawn(page)
    return page.evaluate("""() => {
        document.getElementById("share").click();
        document.getElementById("sharing").close();
        return ["command", "address"].map((id) => document.getElementById(id).textContent);
    }""")


def zoom(page):
    given = parse_qs(urlsplit(shared(page)[1]).fragment)
    return [float(given[key][0]) for key in ("from", "to") if key in given]


def picture(page, selector):
    return page.locator(selector).first.evaluate("canvas => canvas.toDataURL()")


def test_dragging_redraws_before_the_button_is_let_go(page):
    before, box = picture(page, ".plot canvas"), page.locator("#rate").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 8)
    page.mouse.down()
    page.mouse.move(box["x"] + 1, box["y"] + 8, steps=4)
    assert 0 < figure(page, "Goodput") < 0.5
    expect(page.locator("#rate-text")).to_have_value("0.5Mbps")
    assert picture(page, ".plot canvas") != before
    page.mouse.up()


def test_every_setting_by_keyboard(page):
    for name in ("rate", "rtt", "buffer", "loss", "flows", "duration"):
        page.press(f"#{name}", "ArrowRight")
    type_in(page, "#warmup", "2s")
    type_in(page, "#seed", "5")
    page.press("#ecn", "Space")
    page.locator(".queue").first.select_option("codel")
    page.locator(".sender").first.select_option("newreno")
    assert shared(page)[0].splitlines()[0] == (
        "dumbbell run --rate 25Mbps --rtt 50ms --buffer 1.2bdp --loss 0.01% --flows 3 "
        "--duration 40s --warmup 2s --seed 5 --sender newreno --queue codel --set ecn=true"
    )
    type_in(page, "#buffer-text", "17p")
    expect(page.locator("#sliders")).to_contain_text("17 packets")
    look(page, "settings")


def test_scenarios_traces_applications_and_competitors(page, folder):
    page.select_option("#scenario", "wifi")
    expect(page.locator("#rtt-text")).to_have_value("30ms")
    page.select_option("#trace", str(folder / "six.trace"))
    assert figure(page, "Goodput") == pytest.approx(5.8, abs=0.1)
    page.select_option("#trace", "fading radio")
    page.select_option("#app", "video")
    page.click("#app-options")
    type_in(page, "#options [name=segment]", "1s")
    page.click("#options .close")
    page.select_option("#competitor", "cubic")
    page.click("#competitor-options")
    type_in(page, "#options [name=beta]", "0.6")
    page.keyboard.press("Escape")
    type_in(page, "#competitor_rtt", "90ms")
    expect(page.locator(".application").first).to_contain_text("stalled")
    assert all(part in shared(page)[0] for part in ('segment="1s"', "beta=0.6", 'rtt="90ms"'))
    look(page, "trace")
    page.click("#reset")
    assert "wifi" not in shared(page)[0]


def test_choices_are_added_edited_and_removed(page):
    page.click("#add")
    page.click("#add")
    expect(page.locator("#add")).to_be_disabled()
    look(page, "four")
    page.locator(".queue").first.select_option("pie")
    page.locator(".queue-options").first.click()
    type_in(page, "#options [name=target]", "2ms")
    assert figure(page, "Queue") < 6 < figure(page, "Queue", 3)
    look(page, "options")
    page.keyboard.press("Escape")
    page.locator(".remove").first.click()
    drawn(page)
    assert [line.split()[-1] for line in shared(page)[0].splitlines()] == [
        "bbr",
        "qtcp_plus",
        "newreno",
    ]


def test_zooming(page):
    for button, span in (
        ("zoom-in", [7.5, 22.5]),
        ("later", [15, 30]),
        ("earlier", [7.5, 22.5]),
        ("zoom-out", []),
    ):
        page.click(f"#{button}")
        assert zoom(page) == span
    page.keyboard.press("+")
    assert zoom(page) == [7.5, 22.5]
    page.click("#round-trips")
    start, end = zoom(page)
    assert end - start == pytest.approx(0.4)
    expect(page.locator("#key")).to_contain_text("fast recovery")
    look(page, "round-trips")
    page.click("#whole")
    assert zoom(page) == []
    box = page.locator(".u-over").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 3, box["y"] + 20)
    expect(page.locator(".legend").first).to_contain_text("20")  # the capacity under the pointer
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 20, steps=2)
    page.mouse.up()
    assert zoom(page) == pytest.approx([10, 15], abs=0.2)
    page.locator(".u-over").first.dblclick()
    assert zoom(page) == []


def test_playing_changes_a_learners_table(page):
    go(page, "sender=qtcp&queue=deep_blue")
    page.select_option(".learner select", "qtcp: values")
    last = picture(page, ".learner canvas")
    page.press("#time", "Home")
    first = picture(page, ".learner canvas")
    page.click("#play")
    expect(page.locator("#clock")).not_to_have_text("0.00 s")
    page.click("#play")
    expect(page.locator("#play")).to_have_text("Play")
    page.fill("#time", "300")
    expect(page.locator("#clock")).to_have_text("15.00 s")
    assert len({first, picture(page, ".learner canvas"), last}) == 3
    look(page, "playing")


def test_a_view_is_copied_saved_and_restored(page):
    go(page, "rate=7Mbps&sender=cubic:beta=0.5&queue=pie&from=1&to=3&played=0.5")
    goodput = figure(page, "Goodput")
    page.click("#share")
    look(page, "sharing")
    page.click("#copy-command")
    command = "dumbbell run --rate 7Mbps --sender cubic:beta=0.5 --queue pie"
    assert page.evaluate("navigator.clipboard.readText()") == command
    with page.expect_download() as download:
        page.click("#downloads button")
    saved = tomllib.loads(download.value.path().read_text())
    assert dumbbell.run(saved).goodput_mbps == pytest.approx(goodput, abs=0.005)
    page.click("#sharing .close")
    page.click("#large")
    page.click("#share")
    page.click("#copy-address")
    address = page.evaluate("navigator.clipboard.readText()")
    page.wait_for_url(address)
    visit(page, address)
    assert shared(page) == [command, address]
    expect(page.locator("#clock")).to_have_text("2.000 s")
    expect(page.locator("#large")).to_have_attribute("aria-pressed", "true")
    page.click("#panel")
    expect(page.locator("#rate")).to_be_hidden()
    page.click("#panel")


def test_every_step_of_every_lesson(page):
    page.click("#lesson-sawtooth")
    page.click("#lesson-next")
    page.click("#lesson-back")
    expect(page.locator("#lesson-title")).to_have_text("The sawtooth, 1 of 3")
    page.click("#lesson-close")
    page.click("#lesson-slow-start")
    addresses = []
    while page.is_visible("#lesson"):
        look(page, f"lesson-{len(addresses):02}")
        assert page.locator(".stale, .error:visible").count() == 0
        addresses.append(shared(page)[1])
        page.press("#lesson-next", "Enter")
    assert len({address.partition("&lesson=")[0] for address in addresses}) == 21


def test_wrong_settings_get_a_message_and_text_stays_text(page):
    type_in(page, "#rate-text", "900Gbps")
    expect(page.locator("#error")).to_contain_text("past the")
    look(page, "too-large")
    type_in(page, "#rate-text", "9Mbps")
    expect(page.locator("#error")).to_be_hidden()
    label = "<img src onerror>$(id)'"
    page.locator(".sender-options").first.click()
    type_in(page, "#options [name=label]", label)
    expect(page.locator(".legend").first).to_contain_text(label)
    assert shlex.split(shared(page)[0].splitlines()[0])[-1] == f"{label}=cubic"
    markup = quote("<img>")
    go(page, f"sender=cubic&sender=qtcp:policy=/x.npz&sender={markup}&lesson={markup}&step=-4")
    expect(page.locator(".column .error").nth(1)).to_contain_text("only the command line")
    expect(page.locator(".column .error").nth(2)).to_contain_text("<img>")
    assert page.locator("img").count() == 1  # the logo
    look(page, "crafted")


def test_a_new_address_counts_even_if_the_page_has_just_written_the_old_one_back(page):
    page.evaluate("""() => new Promise(done => {
        const old = location.href;
        addEventListener("hashchange", done, { once: true });
        location.hash = "sender=vegas";
        history.replaceState(null, "", old);
    })""")
    assert "vegas" in shared(page)[0]


def test_a_plug_in_reloads_when_it_is_saved(page, folder):
    def save(window, selector, text):
        (folder / "steady.py").write_text(PLUGIN.format(window=window))
        expect(page.locator(selector).first).to_contain_text(text, timeout=PATIENCE_MS)

    go(page, "sender=steady&sender=cubic")
    before = figure(page, "Goodput")
    save("20 +* ", "#load-error", "line 5: invalid syntax")
    look(page, "plug-in-syntax")
    save("c.no_such_field", ".column .error", "no_such_field")
    look(page, "plug-in-compile")
    (folder / "steady.py").write_text(PLUGIN.format(window=20))
    expect(page.locator(".error:visible")).to_have_count(0, timeout=PATIENCE_MS)
    assert figure(page, "Goodput") == pytest.approx(2 * before, rel=0.02)
