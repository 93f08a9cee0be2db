"""Reports in real Chromium and Firefox.

A script's error fails any of these tests. In Chromium, so does a request or a breach of the page's policy.
"""

import importlib.util
import itertools

import pytest

import e5tools
from e5tools.commands.hex import byte_map
from e5tools.commands.report import write_report
from e5tools.e5.writer import FunctionSpec
from tests import builders, reports
from tests.firefox import firefox, firefox_path
from tests.reports import BEFORE
from tests.support import SAMPLES, patched, require, shared, write

MIXED, CORPUS = SAMPLES / "mixed", SAMPLES / "matmul"
PAIR = [CORPUS / "M4_K32_N8", CORPUS / "M4_K77_N8"]


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    """A tab, and the list to which its faults are added."""
    faults = []
    if request.param == "firefox":
        require(importlib.util.find_spec("websockets"), "websockets")
        require(firefox_path(), "firefox")
        with firefox(tmp_path_factory.mktemp("profile"), faults) as tab:
            yield tab, faults
        return
    require(importlib.util.find_spec("playwright"), "playwright")
    require(reports.chromium_path(), "chromium")
    with reports.chromium() as chromium:
        tab = chromium.new_page()
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("console", lambda message: faults.append(message.text))
        tab.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
        yield tab, faults


@pytest.fixture
def show(browser, tmp_path):
    (tab, faults), numbers = browser, itertools.count()
    faults.clear()

    def open_report(paths, width=1280, height=800, **options):
        output = tmp_path / f"{next(numbers)}.html"
        write_report(paths, output, **options)
        tab.set_viewport_size({"width": width, "height": height})
        tab.goto(output.as_uri())
        return tab

    yield open_report
    tab.evaluate("0")  # This fetches the messages that are still on their way.
    assert faults == []


def part(page, name):
    return page.locator(f"article:not([hidden]) [data-part={name}]")


def enter(page, name, text):
    part(page, name).fill(text)
    part(page, name).press("Enter")


def marked(page, name, kind):
    return part(page, name).locator(f".cells .{kind}").evaluate_all("cells => cells.map(cell => +cell.dataset.at)")


def style(locator, name):
    return locator.evaluate("(node, name) => getComputedStyle(node)[name]", name)


def region_of(source, field, kind):
    return next(region for region in byte_map(source).regions if (region.field, region.kind) == (field, kind))


def test_a_field_finds_its_bytes_and_a_byte_its_field(show):
    page = show(MIXED)
    stride = region_of(MIXED, "memory.desc.strides[0]", "vector")
    enter(page, "find-field", stride.field)
    assert marked(page, "hex", "chosen") == list(range(stride.offset, stride.offset + 8))
    part(page, "hex").locator(f".cells [data-at='{stride.offset + 9}']").click()
    assert "memory.desc.strides[1]" in part(page, "status").inner_text()
    assert part(page, "tree").locator("[aria-selected=true]").inner_text().split() == ["[1]", "=", "2"]
    part(page, "tree").press("ArrowLeft")
    assert set(range(stride.offset - 4, stride.offset + 16)) <= set(marked(page, "hex", "chosen"))


def test_the_keyboard_leads_from_the_graph_to_the_bytes(show):
    page = show(MIXED)
    for key in ("Home", "ArrowDown", "ArrowDown", "ArrowDown"):
        part(page, "graph").press(key)
    assert "main/main_ane/model.anehash" in part(page, "inspector").inner_text()
    page.keyboard.press("Enter")
    assert "main__Op1_AneInference" in part(page, "status").inner_text()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Home")
    page.keyboard.press("Enter")
    assert marked(page, "hex", "cursor") == [byte_map(MIXED).regions[0].value]
    page.keyboard.press("u")
    assert marked(page, "hex", "cursor") == [region_of(MIXED, "unknown", "unknown").offset]
    assert style(part(page, "hex").locator(".cells .cursor"), "backgroundColor") == "rgb(247, 188, 69)"


def test_backends_differ_in_colour_and_padding_is_to_scale(show):
    page = show(MIXED)
    nodes = [page.locator(f".node.{backend}").first for backend in ("ane", "cpu", "glue")]
    assert len({style(node, "backgroundColor") for node in nodes}) == 3
    assert "BnnsCpuInference" in part(page, "inspector").inner_text()
    for key in ("Home", "ArrowDown", "ArrowDown"):
        part(page, "graph").press(key)
    data, pad = (part(page, "inspector").locator(kind).first.bounding_box()["width"] for kind in (".data", ".pad"))
    assert data / pad == pytest.approx(154 / 38, rel=0.02)
    part(page, "ports").get_by_role("button", name="line 16").click()
    assert "scores = cast" in part(page, "source").locator(".chosen").inner_text()


def test_a_diff_shows_each_change_in_both_files(show):
    page = show(PAIR)
    part(page, "changes").locator("tr", has_text="a.strides[0]").get_by_role("button").first.click()
    for side, value in (("old", 64), ("new", 192)):
        assert part(page, f"status-{side}").locator(".value").inner_text() == f"= {value}"
        assert marked(page, f"hex-{side}", "cursor")[0] in marked(page, f"hex-{side}", "changed")
    page.keyboard.press("n")
    assert "a.desc.strides[1]" in part(page, "status-new").inner_text()
    page.locator(".tabs a").last.click()
    page.locator("#p2 .node").first.wait_for()
    assert "fp16 [4, 77]" in part(page, "ports").inner_text()


def test_the_drawn_law_passes_through_its_cases(show, tmp_path):
    page = show(reports.grid(tmp_path / "grid", (1, 2, 5), (8, 33, 64, 77, 100, 130)))
    card = page.locator(".law-card", has_text="M*align(2*K, 64)")
    plot = card.locator(".plot").last
    plot.press("End")
    assert card.locator(".reading").inner_text().startswith("1,600 in case17")
    line, near = (plot.locator(kind).get_attribute("d") for kind in (".law", ".near"))
    points = near.replace("h0", "").split("M")[1:]
    assert len(points) == 6 and set(points) <= set(line[1:].split("L"))


def test_a_bar_lists_its_entries(show, tmp_path):
    page = show(reports.small_cache(tmp_path / "home"))
    assert page.locator(".bar .name").first.inner_text() == "com.example.large"
    assert part(page, "entries").locator("tbody tr").count() == 3
    page.locator(".bar", has_text="abandoned").press("Enter")
    assert part(page, "entries").locator("tbody tr").count() == 1
    page.keyboard.press("Enter")
    assert part(page, "entries").locator("tbody tr").count() == 3


@pytest.mark.parametrize(("paths", "view"), [(MIXED, None), (PAIR, None), (CORPUS, None), (CORPUS, "cache")])
def test_each_view_fits_a_phone_has_two_themes_and_keeps_the_mark_in_sight(show, paths, view):
    page = show(paths, width=360, view=view)
    assert page.evaluate("scrollTo(0, 700), document.documentElement.scrollWidth") <= 360
    assert page.locator(".mark").first.bounding_box()["y"] == 0
    light = style(page.locator("body"), "backgroundColor")
    page.locator("#theme").press("Enter")
    assert style(page.locator("body"), "backgroundColor") != light


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_the_theme_follows_the_system_until_the_user_chooses(show):
    page = show(MIXED)
    light = style(page.locator("body"), "backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert style(page.locator("body"), "backgroundColor") != light
    page.locator("#theme").press("Enter")
    assert style(page.locator("body"), "backgroundColor") == light
    page.emulate_media(color_scheme="light")


def test_names_stay_text(show, tmp_path):
    page = show([reports.hostile(tmp_path), builders.case(tmp_path / "plain", builders.matmul())])
    page.locator(".tabs a").nth(1).click()
    assert page.locator("#p1 .node b").first.inner_text() == reports.MARKUP
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]


def test_only_what_is_in_view_is_drawn(show, tmp_path):
    data = reports.chain(400)
    page = show(write(tmp_path / "long.e5", data))
    part(page, "graph").press("End")
    part(page, "hex").press("End")
    assert "t400" in part(page, "inspector").inner_text()
    assert marked(page, "hex", "cursor") == [len(data) - 1]
    enter(page, "find-field", "t399.desc.size")
    assert marked(page, "hex", "cursor") == [region_of(data, "t399.desc.size", "scalar").offset]
    assert page.evaluate("document.querySelectorAll('*').length") < 3000


def test_the_cursor_steps_over_what_is_left_out(show, tmp_path):
    data = builders.hwx() + b"\7" * 5_000_000
    page = show(write(tmp_path / "large.hwx", data))
    for key in ("End", "ArrowUp"):
        part(page, "hex").press(key)
    assert marked(page, "hex", "cursor")[0] < 6000
    assert "bytes left out" in part(page, "hex").inner_text()


def test_a_damaged_file_opens_at_the_damage(show, tmp_path):
    sound = builders.matmul()
    at = region_of(sound, "x.desc.shape", "offset").offset
    page = show(write(tmp_path / "bad.e5", patched(sound, at, b"\xf0\xff\xff\x0f")))
    assert marked(page, "hex", "cursor") == [at] and at in marked(page, "hex", "b-damage")


def test_programs_with_nothing_in_them(show, tmp_path):
    page = show(write(tmp_path / "a.e5", builders.e5(FunctionSpec("main", (), (), ()))))
    assert "no operations" in part(page, "inspector").inner_text()
    page = show(builders.corpus(tmp_path / "one", [({}, builders.matmul())]))
    assert "No numeric field varies" in part(page, "laws").inner_text()
    page = show(write(tmp_path / "rich.mil", builders.RICH_MIL))
    part(page, "function").select_option(index=1)
    assert page.locator(".node").count() == 1


def test_surfaces_and_unknown_types(show):
    text = part(show(shared("e5-cases/unusual.e5")), "memory").inner_text()
    assert "not described as a tensor" in text and "width of its elements is not known" in text


NAMED = builders.program("""func main<ios18>(tensor<fp16, [2, 3]> x) {
tensor<int32, [2]> order = const()[name = string("order_0"), val = tensor<int32, [2]>([1, 0])];
tensor<fp16, [3, 2]> a = transpose(perm = order, x = x)[name = string("transpose_20")];
tensor<fp16, [2, 3]> b = transpose(perm = order, x = a)[name = string("transpose_2")];
} -> (b);""")


def count(page, name):
    return page.locator(f"[data-part={name}] + .count").inner_text()


def in_window(page, locator):
    """Whether its middle is what a person sees there: not scrolled away, and not under the banner."""
    return locator.first.evaluate("""node => {
        const box = node.getBoundingClientRect();
        const [x, y] = [box.left + Math.min(box.width / 2, 40), box.top + box.height / 2];
        return node.contains(document.elementFromPoint(x, y));
    }""")


def test_an_operation_is_found_by_its_name_with_the_exact_match_first(show, tmp_path):
    page = show(write(tmp_path / "model.mil", NAMED))
    for box, pane in (("find-node", part(page, "inspector")), ("find-line", part(page, "source").locator(".chosen"))):
        enter(page, box, "transpose_2")
        assert count(page, box) == "1 of 2" and "transpose_20" not in pane.inner_text()
        page.keyboard.press("Enter")
        assert count(page, box) == "2 of 2" and "transpose_20" in pane.inner_text()
    enter(page, "find-node", "order_0")
    assert "order = [1, 0]" in part(page, "inspector").inner_text()
    enter(page, "find-node", "absent")
    assert count(page, "find-node") == "no match"


@pytest.mark.parametrize("size", [(1440, 900), (390, 760)])
def test_the_selection_and_its_status_stay_in_the_window(show, size):
    page = show(MIXED, *size)
    actions = [
        lambda: part(page, "inspector").get_by_role("button", name="show its bytes").click(),
        lambda: enter(page, "find-field", "memory.desc.size"),
        lambda: part(page, "next-unknown").click(),
    ]
    for action in actions:
        page.evaluate("scrollTo(0, 0)")
        action()
        seen = part(page, "hex").locator(".cursor"), part(page, "tree").locator("[aria-selected=true]")
        assert all(in_window(page, item) for item in (*seen, part(page, "status")))
    page = show(PAIR, *size)
    part(page, "changes").locator("tr", has_text="a.strides[0]").get_by_role("button").first.click()
    seen = [part(page, f"hex-{side}").locator(".cursor") for side in ("old", "new")]
    assert all(in_window(page, item) for item in (*seen, part(page, "change").locator("b")))
    assert "from a axis 1: 32 -> 77" in part(page, "change").inner_text()


def test_a_task_shows_its_first_byte_and_back_returns(show, tmp_path):
    page = show(write(tmp_path / "model.hwx", builders.hwx()))
    enter(page, "find-node", "task 1")
    before = page.evaluate("scrollY")
    part(page, "inspector").get_by_role("button", name="show its bytes").click()
    assert marked(page, "hex", "cursor") == [e5tools.load(builders.hwx()).tasks[1].offset]
    assert page.evaluate("scrollY") != before
    page.go_back()
    page.wait_for_function(f"() => scrollY === {before}")
    assert "task 1" in part(page, "inspector").inner_text()


def test_the_search_takes_the_paths_that_diff_prints(show):
    page = show(PAIR[1])
    changes = [
        change for change in e5tools.diff(*PAIR).changes if change.category == "layout" and ":" not in change.field
    ]
    assert len(changes) >= 3
    for change in changes:
        enter(page, "find-field", change.field)
        assert marked(page, "hex", "cursor") == [change.new_offset]
    enter(page, "find-field", "main.operations[AneInference:r].opcode")
    assert "AneInference.opcode" in part(page, "status").inner_text()
    page.go_back()
    page.wait_for_function(f"() => document.querySelector('.hex .cursor').dataset.at == {changes[-1].new_offset}")


def test_a_diff_is_filtered_by_cause(show):
    page = show(PAIR)
    part(page, "find-change").fill("from a axis 1")
    caused = [change.field for change in e5tools.diff(*PAIR).changes if change.cause]
    assert caused and sorted(part(page, "changes").locator("td.field code").all_inner_texts()) == sorted(caused)


def test_the_compilers_answer_colours_the_graph(show, tmp_path):
    folder = builders.case(tmp_path / "case", builders.matmul())
    write(folder / "H13G.bundle/analytics.mil", shared("real/analytics/ctx_band_part/analytics.mil").read_bytes())
    page = show(folder)
    page.locator(".tabs a", has_text="analytics.mil").click()
    page.locator("#p1 .node.refused").wait_for()
    assert 'Unsupported MIL operation "band_part"' in part(page, "inspector").inner_text()
    assert "Neural Engine" in page.locator("#p1-graph header").inner_text()


def test_the_weights_are_listed_by_size_for_a_package(show):
    path = shared("real/models/unified_int8.mlpackage")
    page, listing = show(path), e5tools.weights(path)
    assert part(page, "encodings").locator("h3").all_inner_texts() == [item.encoding for item in listing.encodings]
    assert part(page, "weights").locator("code").all_inner_texts() == [item.name for item in listing.tensors[:10]]
    enter(page, "find-line", "lstm")
    assert "lstm" in part(page, "source").locator(".chosen").inner_text()


def test_tasks_say_what_they_compute_and_are_joined_through_l2(show):
    page = show(shared("hwx-records/h14_matmul_m1_k256_n512_ty1/model.hwx"))
    enter(page, "find-node", "task 1")
    assert "conv 1x1, transposed: L2 (task 0)" in part(page, "inspector").inner_text()
    part(page, "inspector").get_by_role("button", name="copy, transposed").click()
    assert "task 0" in part(page, "inspector").locator("dd").first.inner_text()
    enter(page, "find-field", "tasks[1].output_transposed")
    assert "output_transposed=1" in part(page, "status").inner_text()


def test_a_match_at_the_end_of_a_long_line_is_scrolled_to(show, tmp_path):
    page = show(write(tmp_path / "model.mil", NAMED), 390, 760)
    enter(page, "find-line", "transpose_20")
    assert part(page, "source").evaluate("pane => pane.scrollLeft") > 300


def test_back_returns_from_the_next_unknown(show):
    page = show(MIXED)
    part(page, "next-unknown").click()
    assert marked(page, "hex", "cursor") != [0]
    page.go_back()
    page.wait_for_function("() => document.querySelector('.hex .cursor')?.dataset.at == 0")


def test_a_prediction_says_that_it_is_one_and_its_list_leads_to_the_graph(show):
    page = show(BEFORE)
    assert "This is a prediction" in part(page, "placement").inner_text()
    refused, accepted = (page.locator(f".node.predicted.{outcome}").first for outcome in ("fails", "ane"))
    assert style(refused, "backgroundColor") != style(accepted, "backgroundColor")
    assert style(accepted, "borderTopStyle") == "dashed" and "predicted: can run" in accepted.inner_text()
    part(page, "graph").press("Home")
    part(page, "placement").get_by_role("button", name="List 1 operation").press("Enter")
    part(page, "placement").get_by_role("button", name="running_sum").first.press("Enter")
    assert "Core ML does not give cumsum" in part(page, "inspector").inner_text()
    assert in_window(page, page.locator(".node[aria-selected=true]"))


def test_refused_operations_are_searched_and_narrowed_to_one_reason(show, tmp_path):
    shape = builders.fp16(4, 8)
    calls = [f"{shape} t{n + 1} = {('cumsum', 'relu', 'band_part')[n % 3]}(x = t{n});" for n in range(10)]
    text = builders.program(f"func main<ios18>({shape} t0) {{ {' '.join(calls)} }} -> (t10);")
    page = show(write(tmp_path / "model.mil", text))
    listing = part(page, "placement").locator(".listing").first
    names = listing.locator("td:first-child")
    page.locator(".reason", has_text="band_part").get_by_role("button").click()
    assert names.all_inner_texts() == ["t3", "t6", "t9"]
    listing.get_by_role("button", name="Only one reason").click()
    listing.locator("input").fill("t1")
    assert names.all_inner_texts() == ["t1", "t10"]


def test_each_shapes_answer_colours_the_graph_anew(show, tmp_path):
    flexible = """FlexibleShapeInformation = tuple<tuple<string, dict<string, tensor<int32, [?]>>>, \
tuple<string, dict<string, list<tensor<int32, [2]>, ?>>>>((("DefaultShapes", {{"x", [4, 8]}}), \
("RangeDims", {{"x", [[1, 64], [8, 8]]}})))"""
    body = "tensor<fp16, [?, 8]> y = relu(x = x);"
    text = builders.program(f"func main<ios18>(tensor<fp16, [?, 8]> x) [{flexible}] {{ {body} }} -> (y);")
    page = show(write(tmp_path / "model.mil", text))
    assert "predicted: refused" in page.locator(".node.op").inner_text()
    part(page, "answer").select_option(index=0)
    assert "predicted: can run" in page.locator(".node.op").inner_text()
    assert "at its default shape" in page.locator(".verdict").inner_text()


def test_ranges_are_drawn_against_the_limit_and_the_keyboard_leads_to_an_overflow(show):
    page = show(BEFORE, simulate=True)
    plot = page.locator(".layer-plot").first

    def top(kind):
        return plot.locator(f"path.{kind}").first.evaluate("path => path.getBBox().y")

    assert top("overflows") < top("limit") < top("fits")
    assert page.locator(".layer-plot .so-far.points").get_attribute("d").count("M") == 7
    assert "squares" in page.locator(".layers .reading").inner_text()
    plot.press("ArrowLeft")
    assert "to 988 in fp16" in page.locator(".layers .reading").inner_text()
    page.keyboard.press("Enter")
    assert part(page, "inspector").locator("h3").inner_text().startswith("cumsum")
    page.go_back()
    page.wait_for_function("() => document.activeElement.matches('.layer-plot')")
    part(page, "simulation").locator(".listing").first.get_by_role("button", name="squares").click()
    assert "infinity in 120 of 512 values" in part(page, "inspector").inner_text()
    assert in_window(page, page.locator(".node.fault[aria-selected=true]"))


def test_a_simulation_fits_a_phone_and_keeps_a_files_text_as_text(show, tmp_path):
    folder = tmp_path / "<img src=x>"
    model = reports.overflowing(folder / "model.mil", "t" * 90, "</script><img src=x>")
    page = show(model, width=360, against=model)
    assert "<img src=x>" in part(page, "simulation").inner_text()
    assert page.evaluate("[document.documentElement.scrollWidth <= 360, document.images.length]") == [True, 0]


def test_a_weight_is_found_by_any_of_its_users(show, tmp_path):
    shape = builders.fp16(4, 8)
    blob = f'{shape}(BLOBFILE(path = string("@model_path/w.bin"), offset = uint64(64)))'
    calls = " ".join(f'{shape} t{n + 1} = add(x = t{n}, y = w)[name = string("t{n + 1}")];' for n in range(6))
    text = f"func main<ios18>({shape} t0) {{ {shape} w = const()[val = {blob}]; {calls} }} -> (t6);"
    page = show(write(tmp_path / "model.mil", builders.program(text)))
    part(page, "find-weight").fill("t6")
    assert "add t6" in part(page, "weights").inner_text()


def test_registers_follow_the_chosen_task_and_lead_to_their_bytes(show, tmp_path):
    data = builders.hwx()
    page = show(write(tmp_path / "model.hwx", data))
    part(page, "tasks").get_by_role("button", name="task 1").click()
    assert part(page, "task-name").inner_text() == "of task 1"
    word = next(word for word in e5tools.disassemble_tasks(data).tasks[1].words if word.offset)
    part(page, "find-register").fill(word.name)
    part(page, "registers").get_by_role("button").first.click()
    assert marked(page, "hex", "cursor") == [word.offset]


def test_choosing_a_case_keeps_its_law_in_view_and_back_returns(show):
    page = show(CORPUS, height=600)
    card = page.locator(".law-card").nth(3)
    card.locator(".plot").first.press("ArrowLeft")
    before = card.locator(".reading").inner_text()
    case = part(page, "cases").get_by_role("button", name="M9_K8_N70")
    case.press("Shift")
    top = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    assert "M9_K8_N70" in card.locator(".reading").inner_text() != before
    assert in_window(page, card.locator("h3")) and in_window(page, card.locator(".plot"))
    page.go_back()
    page.wait_for_function(f"() => scrollY === {top}")
    assert card.locator(".reading").inner_text() == before and in_window(page, case)


def test_a_link_to_a_line_shows_its_start_and_links_to_neighbours_have_names(show, tmp_path):
    page = show(write(tmp_path / "model.mil", NAMED), 390, 760)
    enter(page, "find-line", "transpose_20")
    part(page, "ports").get_by_role("button", name="line 3").click()
    assert part(page, "source").evaluate("pane => pane.scrollLeft") == 0
    enter(page, "find-node", "transpose_20")
    part(page, "inspector").get_by_role("button", name="to the tensor a").click()
    part(page, "inspector").get_by_role("button", name="to the operation transpose transpose_2").click()
    assert "transpose_2" in part(page, "inspector").locator("dd").first.inner_text()


def test_a_scripts_error_would_fail_these_tests(show, browser):
    page = show(MIXED)
    page.evaluate("void (visits[1] = () => absent(), history.pushState({visit: 1}, ''), history.pushState({}, ''))")
    page.go_back()
    page.wait_for_function("() => history.state.visit === 1")
    page.evaluate("0")
    assert "absent" in str(browser[1].pop())
