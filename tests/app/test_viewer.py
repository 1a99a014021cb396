"""The page, in a real browser. A script error or a breach of its security policy fails a test."""

import io
import re
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import tickwork

OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def visit(browser, served):
    faults = []
    context = browser.new_context(viewport={"width": 1280, "height": 800}, reduced_motion="reduce")
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
    context.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))

    def visit(link):
        page = context.new_page()
        page.goto(link)
        return page

    yield visit
    context.close()
    assert not faults


@pytest.fixture
def recording(served):
    def record(config, **options):
        tickwork.run(config, out="a.trace", **options)
        return served(tickwork.view, "a.trace")

    return record


def shows(page, tick):
    expect(page.locator("body")).to_have_attribute("data-tick", str(tick))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def spot(page, width, height, x, y):
    """Where a point of a map that has not been zoomed is on the screen."""
    expect(page.locator(".chart").first).to_be_visible()  # which moves the map when it comes
    box = page.locator(".map").first.bounding_box()
    scale = min((box["width"] - 32) / width, (box["height"] - 48) / height)
    return (
        box["x"] + box["width"] / 2 + (x - width / 2) * scale,
        box["y"] + box["height"] / 2 + (y - height / 2) * scale,
    )


def colour_at(page, x, y):
    shot = page.screenshot(clip={"x": x, "y": y, "width": 1, "height": 1})
    return "#" + bytes(Image.open(io.BytesIO(shot)).getpixel((0, 0))[:3]).hex()


def test_a_map_is_drawn_and_an_agent_is_chosen_by_clicking_it(recording, visit):
    page = visit(recording("pond.toml").link + "&tick=4")
    shows(page, 4)
    frog, water = spot(page, 10, 6, 4.5, 2.5), spot(page, 10, 6, 2.5, 5.5)
    assert colour_at(page, *frog) == "#ffb938"
    wet = colour_at(page, *water)
    page.get_by_role("button", name="depth").click()
    expect(page.get_by_role("button", name="depth")).to_have_attribute("aria-pressed", "false")
    assert wet != colour_at(page, *water) == "#e8e4d8"
    press(page, "t")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.mouse.click(*frog)
    expect(page.locator("#dossier h2")).to_have_text("Agent 2")
    assert colour_at(page, *water) == "#171e29"
    expect(page).to_have_url(re.compile("&tick=4&agent=2$"))
    page.reload()
    expect(page.locator("#dossier")).to_contain_text("Agent 2at tick 4")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_a_crowd_is_drawn_too(recording, visit):
    page = visit(recording("pond.toml", ticks=1, set={"agents.0.count": 2000}).link)
    shows(page, 0)
    assert colour_at(page, *spot(page, 10, 6, 0.5, 2.5)) == "#ffb938"
    assert colour_at(page, *spot(page, 10, 6, 1.5, 2.5)) != "#ffb938"


def test_the_timeline_steps_scrubs_plays_and_jumps_to_marks(recording, visit):
    page = visit(recording("pond.toml", actions=[(3, {"$": "Shout", "words": "hi"})]).link)
    shows(page, 0)
    expect(page.locator("#marks")).to_have_text("1 birth1 death1 failure1 action")
    for keys, tick in [
        (["]"], 3),
        (["]", "]"], 12),
        (["ArrowLeft"], 11),
        (["Shift+ArrowRight"], 21),
        (["["], 15),
        (["End", "ArrowRight"], 40),
    ]:
        press(page, *keys)
        shows(page, tick)
    box = page.locator("#timeline").bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + 20)
    shows(page, 20)
    expect(page.locator(".chart b").first).to_have_text("20")
    page.get_by_role("button", name="1 death").click(modifiers=["Shift"])
    shows(page, 12)
    press(page, ".", ".", " ")
    shows(page, 40)
    expect(page.locator("#play")).to_have_attribute("aria-pressed", "false")
    press(page, "?")
    expect(page.locator("#keys")).to_be_visible()


def test_a_world_without_a_map_has_tables_and_its_causes_can_be_walked(recording, visit):
    config = {
        "world": {"kind": "hamlet.py:Hamlet", "wolf_at": 2},
        "agents": [{"kind": "hamlet.py:Gossip", "count": 5, "pause": 3}],
    }
    page = visit(recording(config, ticks=30).link + "&tick=10")
    expect(page.get_by_role("tab", name="Map")).to_be_disabled()
    expect(page.get_by_role("row", name="gold 10", exact=True)).to_be_visible()
    page.locator(".tables").get_by_role("button", name="2", exact=True).click()
    expect(page.locator("#dossier")).to_contain_text("got Rumour(text='a wolf', hops=2)")
    expect(page.locator("#dossier")).to_contain_text("believesa wolf")
    press(page, "w")
    page.locator("button.cause", has_text="from agent 0").first.click()
    shows(page, 6)
    expect(page.locator("#panel-why h2")).to_have_text("Agent 1")
    page.get_by_role("button", name="Back", exact=True).click()
    shows(page, 10)
    expect(page.locator("#panel-why h2")).to_have_text("Agent 2")


def test_a_fork_is_shown_beside_the_original_from_where_they_part(recording, visit):
    page = visit(recording("pond.toml").link + "&tick=20")
    shows(page, 20)
    press(page, "f")
    page.get_by_label("Setting").fill("world.rainn")
    page.get_by_label("New value").fill("5")
    page.get_by_role("button", name="Fork from tick 20").click()
    expect(page.locator("#fork output.bad")).to_contain_text("rain")
    page.get_by_label("Setting").fill("world.rain")
    page.get_by_role("button", name="Fork from tick 20").click()
    expect(page.locator("#difference")).to_contain_text("Tick 21")
    shows(page, 21)
    expect(page.locator(".title").last).to_have_text("Fork 1, from tick 20: world.rain = 5")
    press(page, "End")
    expect(page.locator(".chart b")).to_have_text(["40", "120"])
    expect(page).to_have_url(re.compile("&tick=40&fork=1$"))
    page.reload()
    expect(page.locator(".caption")).to_have_text(["Level 40", "Level 120"])


def test_a_player_steers_a_live_colony_and_words_stay_words(served, visit):
    service = served(tickwork.serve, "pond.toml", out="a.trace", paused=True)
    page = visit(service.link)
    page.get_by_role("button", name="Step colony").click()
    shows(page, 1)
    press(page, "a")
    page.get_by_label("words").fill(MARKUP)
    page.get_by_label("mood").select_option("cross")
    page.get_by_role("button", name="Send Shout").click()
    expect(page.locator("#panel-act output")).to_contain_text("waits for its next tick")
    page.get_by_role("button", name="Resume colony").click()
    expect(page.locator("#panel-act output")).to_contain_text("Applied at tick")
    expect(page.locator(".caption")).to_contain_text(f"{MARKUP} cross 1 None")
    page.get_by_label("times").fill("0")
    page.get_by_role("button", name="Send Shout").click()
    expect(page.locator("#panel-act output.bad")).to_contain_text("too quiet")
    expect(page.locator("#marks")).to_contain_text("2 actions")
    page.get_by_role("button", name="Pause colony").click()
    expect(page.locator("#condition")).to_have_text("paused")
    press(page, "n", "m")
    expect(page.locator("#dossier")).to_contain_text(MARKUP)
    expect(page.locator(".tables")).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)
    service.post("rewind", tick=1)
    shows(page, 1)
    expect(page.locator("#marks")).to_contain_text("0 actions")
    service.stop()
    expect(page.locator("#alert")).to_contain_text("The live stream has stopped")


def test_an_upgraded_trace_is_shown_from_its_records_where_its_code_is_gone(served, visit, folder):
    tickwork.run("pond.toml", out="a.trace", ticks=12)
    model = folder / "pond.py"
    model.write_text(model.read_text().replace("+= self.rain", "+= 2 * self.rain"))
    tickwork.resume("a.trace", ticks=20, upgrade=True)
    service = served(tickwork.view, "a.trace")
    page = visit(service.link + "&tick=12&agent=1")
    expect(page.locator("#frame-note")).to_contain_text("ticks 0 to 12 of a.trace are epoch 0")
    expect(page.get_by_role("row", name="level 12", exact=True)).to_be_visible()
    expect(page.locator("#dossier")).to_contain_text("died")
    expect(page.locator("#timeline")).to_have_attribute("aria-busy", "false")
    assert service.get("viewer/reel") == {"frames": 21, "more": False}
    press(page, "ArrowRight")
    expect(page.locator(".caption")).to_have_text("Level 14")
    expect(page.locator("#frame-note")).to_be_hidden()
    expect(page.locator("#alert")).to_be_hidden()


def test_what_cannot_be_shown_says_why(recording, visit):
    service = recording("pond.toml", set={"world.smudged": True})
    page = visit(service.url)
    expect(page.locator("#fatal")).to_contain_text("needs its token")
    page.goto(service.link + "&tick=999&agent=1")
    shows(page, 40)
    expect(page.locator("#sketch-error")).to_contain_text("Pond.sketch() failed")
    expect(page.locator("#dossier")).to_contain_text("agent 1 died at tick 12")
    press(page, "a")
    expect(page.locator("#panel-act")).to_contain_text("This is a recording")
    service.stop()
    press(page, "Home")
    expect(page.locator("#alert")).to_contain_text("The server does not answer")
