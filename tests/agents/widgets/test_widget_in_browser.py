"""The widgets in JupyterLab, driven by Chromium over the loopback interface."""

import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from browser import NEEDS_BROWSER, measure_smallest_font, open_page
from pyramid_agents.review import Review
from pyramid_agents.session import Session
from pyramid_env import Game
from pyramid_env.render.picture import encode_png_uri, picture
from pyramid_env.solver import solve

SEED, LOST_BY_GREEDY = 1_000_001, 1_000_006
CERTAIN_WIN = (Path(__file__).parents[2] / "data" / "faults" / "certain_win.txt").read_text()
WINDOW = {"width": 1200, "height": 3200}
NOTEBOOK = "jupyterapp.shell.currentWidget"
CELLS = [
    f"from pyramid_agents.widgets import *\nPlayWidget({SEED})",
    f"ReplayWidget('greedy', {LOST_BY_GREEDY})",
    f"PlayWidget({CERTAIN_WIN!r})",
    "ReplayWidget('ppo', 1000032)",
]
OFFLINE_LAB = [
    "--ip=127.0.0.1",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--LabApp.news_url=None",
]

pytestmark = NEEDS_BROWSER


@pytest.fixture(scope="module")
def lab_url(tmp_path_factory):
    directory = tmp_path_factory.mktemp("lab")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, directory / "game.ipynb")
    path_variables = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--port=0"]
    with subprocess.Popen(
        [*command, "--expose-app-in-browser", *OFFLINE_LAB],
        cwd=directory,
        env=os.environ | dict.fromkeys(path_variables, str(directory / "jupyter")),
    ) as server:
        try:
            deadline = time.monotonic() + 120
            while not list(directory.glob("jupyter/jpserver-*-open.html")):
                assert server.poll() is None and time.monotonic() < deadline, "no JupyterLab"
                time.sleep(0.2)
            server_info = json.loads(next(directory.glob("jupyter/jpserver-*.json")).read_text())
            yield f"{server_info['url']}lab/tree/game.ipynb?token={server_info['token']}"
        finally:
            server.terminate()


def run_all_cells(page):
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
    )
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    expect(page.locator(".pyramid:not(.disconnected)")).to_have_count(len(CELLS))


@pytest.fixture(scope="module")
def page(lab_url):
    expect.set_options(timeout=60_000)
    with open_page(**WINDOW) as page:
        page.set_default_timeout(120_000)
        page.goto(lab_url)
        run_all_cells(page)
        yield page


@pytest.fixture
def table(page):
    """The playing widget, at the start of its deal."""
    table = page.locator(".pyramid").first
    table.get_by_role("button", name="Restart").click()
    expect(table.get_by_role("status")).to_have_text(f"Deal {SEED}, classic rules.")
    return table


def expect_game(table, game):
    expect(table.locator("img")).to_have_attribute("alt", repr(game))


def test_a_game_is_clicked_through_to_a_win_with_an_undo_and_a_hint(table):
    game = Game(SEED)
    table.get_by_role("button", name="Hint").click()
    expect(table.get_by_role("status")).to_have_text(Session(SEED).hint().text)

    line = solve(game, goal="shortest").moves
    for move in [*line, "undo", line[-1]]:
        if move == "undo":
            game.undo()
            table.get_by_role("button", name="Undo").click()
        else:
            game.play(move)
            for name in [card.name for card in move.cards] or ["stock"]:
                table.get_by_role("button", name=name, exact=True).click()
        expect_game(table, game)
    expect(table.get_by_role("status")).to_have_text(f"You won, in {len(line)} moves.")


def test_clicking_a_covered_card_says_what_covers_it(table):
    (apex,), (left, right) = Game(SEED).pyramid[:2]
    table.get_by_role("button", name=apex.name).click(position={"x": 30, "y": 20})
    expect(table.get_by_role("status")).to_have_text(
        f"The {apex.name} is still covered by the {left.name} and the {right.name}."
    )


def test_the_keyboard_plays_and_does_not_reach_jupyters_shortcuts(page, table):
    game = Game(SEED)
    while len(game.moves) < 2 or not game.legal_moves()[0].cards:
        page.keyboard.press("d")  # twice is how Jupyter deletes a cell
        game.draw()
    page.keyboard.press("x")  # and this is how it cuts one
    expect_game(table, game)
    for card in game.play(game.legal_moves()[0]).cards:
        for _ in range(10):
            if page.evaluate("document.activeElement.ariaLabel") != card.name:
                page.keyboard.press("ArrowRight")
        page.keyboard.press("Enter")
    expect_game(table, game)
    expect(page.locator(".pyramid")).to_have_count(len(CELLS))


def test_an_agents_game_opens_on_its_blunder_and_steps_by_key_and_timeline(page):
    review, table = Review("greedy", LOST_BY_GREEDY), page.locator(".pyramid").nth(1)
    index = review.blunder.index
    expect(table.get_by_role("status")).to_contain_text(f"{review.blunder.move.name} loses")
    expect(table.locator(".pyramid-tick.blunder.current")).to_have_count(1)
    table.press("ArrowRight")
    expect_game(table, review.steps[index + 1].before)
    table.locator(".pyramid-tick").nth(2).click()
    expect_game(table, review.steps[2].before)
    page.keyboard.press("End")
    expect(table.get_by_role("status")).to_have_text(review.summary)


@pytest.mark.parametrize("theme", ["JupyterLab Dark", "JupyterLab Light"])
def test_text_stands_out_from_its_background_in_both_themes(page, table, theme, tmp_path):
    page.evaluate("theme => jupyterapp.commands.execute('apputils:change-theme', {theme})", theme)
    expect(page.locator("body")).to_have_attribute("data-jp-theme-name", theme)
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    page.screenshot(path=tmp_path / "page.png")  # to look at, after a change to the design
    for locator in (table.get_by_role("status"), table.get_by_role("button", name="Undo")):
        pixels = capture_pixels(locator) / 255
        luminance = pixels**2.2 @ [0.2126, 0.7152, 0.0722] + 0.05
        assert luminance.max() / np.median(luminance) > 4.5  # WCAG's contrast for text


def test_no_click_is_lost_when_an_answer_comes_while_the_mouse_is_down(page, table):
    game = Game(SEED)
    table.get_by_role("button", name="stock", exact=True).hover()
    page.mouse.down()
    for _ in range(12):
        page.mouse.up()
        page.mouse.down()
        game.draw()
        expect_game(table, game)
    page.mouse.move(0, 0)
    page.mouse.up()


def test_jupyter_s_own_keys_reach_it_and_press_no_button(page, table):
    game = Game(SEED)
    for key in ("d", "Enter", "Space", "d"):  # Restart was the last button to be clicked
        page.keyboard.press(key)
    game.draw(), game.draw()
    expect_game(table, game)
    page.wait_for_function(f"{NOTEBOOK}.context.model.dirty")
    page.keyboard.press("Control+s")
    page.wait_for_function(f"!{NOTEBOOK}.context.model.dirty")
    page.keyboard.press("Escape")
    expect(page.locator(".jp-Cell").first).to_be_focused()

    table.get_by_role("button", name="Restart").focus()
    page.keyboard.press("Shift+Enter")
    page.wait_for_function(f"{NOTEBOOK}.content.activeCellIndex === 1")
    expect_game(table, Game(SEED))  # the cell ran again


@pytest.mark.parametrize("key", ["n", "r"])
def test_undo_restores_a_game_that_a_key_replaced(page, table, key):
    game = Game(SEED)
    game.draw()
    page.keyboard.press("d")
    page.keyboard.press(key)
    page.keyboard.press("u")
    expect(table.get_by_role("status")).to_contain_text("Back in the game that you left")
    expect_game(table, game)
    expect(table.locator(".pyramid-caption")).to_contain_text(f"Deal {SEED}")


def capture_pixels(locator):
    return np.asarray(Image.open(io.BytesIO(locator.screenshot())).convert("RGB"), int)


def test_the_focus_shows_on_a_hinted_card(page, table, tmp_path):
    page.keyboard.press("h")
    expect(table.get_by_role("status")).to_contain_text("Hint")
    before, hinted = capture_pixels(table), next(iter(Session(SEED).hint().marks))
    name = "turn the stock" if hinted == "draw" else hinted.name
    while page.evaluate("document.activeElement.ariaLabel") != name:
        page.keyboard.press("ArrowRight")
    table.screenshot(path=tmp_path / "focus.png")
    blackened = (capture_pixels(table).sum(axis=2) < 30) & (before.sum(axis=2) > 90)
    assert blackened.sum() > 200


def test_in_a_narrow_window_every_word_can_be_read(page, table, tmp_path):
    page.set_viewport_size(WINDOW | {"width": 700})
    page.wait_for_function("document.querySelector('.pyramid').offsetWidth < 400")
    page.screenshot(path=tmp_path / "narrow.png")
    expect(table.locator(".pyramid-counters span")).to_have_text(
        ["stock 24", "waste 0", "pass 1 of 3", "cleared 0 of 28"]
    )
    assert min(map(measure_smallest_font, page.locator(".pyramid").all())) >= 11
    page.set_viewport_size(WINDOW)


def test_a_position_with_unknown_cards_gets_an_exact_hint_and_a_verdict_on_one_shuffle(page):
    table = page.locator(".pyramid").nth(2)
    table.get_by_role("button", name="Hint").click()
    expect(table.get_by_role("status")).to_have_text("Hint: draw. Chance of winning: 100%.")
    table.get_by_role("button", name="Can I win?").click()
    expect(table.get_by_role("status")).to_have_text(
        "For this one shuffle of the unseen cards: This game can still be won. "
        "Over all shuffles, your chance from here is 100%."
    )


def get_control_boxes(table):
    return table.locator("img, .pyramid-buttons button, .pyramid-tick").evaluate_all(
        "nodes => nodes.map(node => node.getBoundingClientRect().toJSON())"
    )


@pytest.mark.parametrize("width", [1200, 700])
def test_no_control_moves_between_steps(page, table, width, tmp_path):
    page.set_viewport_size(WINDOW | {"width": width})
    replay = page.locator(".pyramid").last
    replay.get_by_role("button", name="Losing move").click()  # it has the longest caption
    expect(replay.locator(".pyramid-tick.blunder.current")).to_have_count(1)
    replay.screenshot(path=tmp_path / "replay.png")
    expected = get_control_boxes(replay)
    replay.get_by_role("button", name="Start").click()
    replay.get_by_role("button", name="Next").hover()
    for move_number in range(1, 12):
        expect(replay.locator(".pyramid-caption")).to_contain_text(f"Move {move_number}:")
        assert get_control_boxes(replay) == expected
        page.mouse.down(), page.mouse.up()

    expected = get_control_boxes(table)
    for name, text in ("Draw", "waste 1"), ("Hint", "Hint:"), ("Back to mistake", "no losing move"):
        table.get_by_role("button", name=name, exact=True).click()
        expect(table).to_contain_text(text)
        assert get_control_boxes(table) == expected
    page.set_viewport_size(WINDOW)


def test_a_restart_of_the_kernel_is_reported_at_once(page, table):
    page.evaluate(f"{NOTEBOOK}.sessionContext.restartKernel()")
    expect(table.get_by_role("alert")).to_contain_text("The kernel has stopped or restarted")
    run_all_cells(page)


def test_a_shutdown_is_reported_and_the_saved_picture_includes_moves_made_after_a_reload(
    page, table, tmp_path
):
    """It ends the kernel, so it comes last."""
    game = Game(SEED)
    for is_reloaded in False, True:
        if is_reloaded:
            page.reload()
        table.get_by_role("button", name="Draw", exact=True).click()
        game.draw()
        expect_game(table, game)
        expect(page.locator(".pyramid-still").first).to_be_hidden()
        page.evaluate(f"{NOTEBOOK}.context.save()")

    page.evaluate(f"{NOTEBOOK}.sessionContext.shutdown()")
    expect(table.get_by_role("alert")).to_contain_text("The kernel has stopped")  # with no click
    table.screenshot(path=tmp_path / "disconnected.png")

    page.reload()
    expect(page.get_by_text("model not found")).to_have_count(len(CELLS))
    page.screenshot(path=tmp_path / "reopened.png")
    expect(page.get_by_text("model not found").filter(visible=True)).to_have_count(0)
    expect(page.locator(".pyramid-still img").filter(visible=True)).to_have_count(len(CELLS))
    saved_image = page.locator(".pyramid-still img").first.get_attribute("src")
    assert saved_image == encode_png_uri(picture(game, caption=f"Deal {SEED}, classic rules."))
