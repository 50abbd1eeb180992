"""The code interpreter, through e2b-code-interpreter."""

import base64
import contextlib
import json

import pytest
from e2b import TimeoutException
from e2b_code_interpreter import Sandbox
from harness import TIER, hutch
from outside import goods
from outside.fixtures import environment
from teams import events, kept_output
from travel import hibernate, log, roll_back, snapshot

from wire import routing

# An emulated microVM makes its own image of the template at its first create.
pytestmark = pytest.mark.timeout(900 if TIER == "microvm" else 120)

AWKWARD = "it's é\n$x"
SHOW_VARIABLE = {
    "python": "import os; print(os.environ['GIVEN'], end='')",
    "js": "void process.stdout.write(process.env.GIVEN)",
    "bash": "sh -c 'printf %s \"$GIVEN\"'",
}


def create(server, **options):
    return Sandbox.create(timeout=900, request_timeout=600, **options, **server.options)


@pytest.fixture(scope="module")
def box(recipe_server):
    with create(recipe_server, envs={"GIVEN": AWKWARD}) as sandbox:
        yield sandbox


def run(box, code, language=None, **options):
    execution = box.run_code(code, language=language, **options)
    assert execution.error is None, execution.error
    return execution


def printed(box, code, language=None, **options):
    return "".join(run(box, code, language, **options).logs.stdout)


def post_cell(server, box, **body):
    headers = {**routing(box, 49999), "X-Access-Token": box._envd_access_token}
    return server.http.stream("POST", "/execute", headers=headers, json=body)


@contextlib.contextmanager
def running_cell(server, box, **body):
    """Gives the rest of the reply, once the cell has printed something."""
    with post_cell(server, box, **body) as reply:
        lines = map(json.loads, reply.iter_lines())
        assert any(event["type"] == "stdout" for event in lines)
        yield lines


def test_a_csv_is_plotted_and_the_plot_changed_in_a_fork(recipe_server):
    with create(recipe_server) as box:
        box.files.write("sales.csv", "\ufeffmonth,sold\r\nMay,1\r\nJune,3\r\n")
        table = run(box, "import pandas as pd\nsales = pd.read_csv('sales.csv')\nsales")
        assert (table.execution_count, table.results[0].data) == (
            1,
            {"month": ["May", "June"], "sold": [1, 3]},
        )
        plot = "import matplotlib.pyplot as plt\nplt.bar(sales.month, sales.sold);"
        first = run(box, plot).results[0]
        with box.fork()[0] as copy:
            second = run(copy, f"sales.sold *= 2\n{plot} plt.title('Doubled');").results[0]
        assert [bar.value for bar in first.chart.elements] == [1, 3]
        assert ([bar.value for bar in second.chart.elements], second.chart.title) == ([2, 6], "Doubled")
        assert base64.b64decode(second.png).startswith(b"\x89PNG") and second.png != first.png
        assert run(box, "int(sales.sold.sum())").text == "4"


def test_variables_survive_a_pause_a_snapshot_and_a_rollback(recipe_server):
    def read(sandbox):
        return run(sandbox, "v").text, run(sandbox, "v", "js").text, printed(sandbox, "printf $v", "bash")

    def assign(value):
        for language in SHOW_VARIABLE:
            run(box, f"v={value}", language)

    with create(recipe_server) as box:
        assign(1)
        saved = snapshot(recipe_server, box)
        assign(2)
        hibernate(recipe_server, box)
        box.connect()
        assert read(box) == ("2", "2", "2")
        roll_back(recipe_server, box, saved)
        assert read(box) == ("1", "1", "1")
        with create(recipe_server, template=saved) as copy:
            assert read(copy) == ("1", "1", "1")
            assert run(copy, "import os; os.environ['E2B_SANDBOX_ID']").text == copy.sandbox_id


def test_sandboxes_share_no_random_state_unless_it_was_seeded(recipe_server):
    def draw(sandbox):
        code = "import random, tempfile, numpy\n[random.random(), numpy.random.rand(), tempfile.mktemp()]"
        return run(sandbox, code).results[0].json

    with create(recipe_server) as one, create(recipe_server) as two:
        assert not set(draw(one)) & set(draw(two))
        with one.fork()[0] as copy:
            assert not set(draw(one)) & set(draw(copy))
        run(one, "random.seed(1); numpy.random.seed(1)")
        with one.fork()[0] as copy:
            assert draw(one)[:2] == draw(copy)[:2]


def test_python_is_ipython(box):
    assert printed(box, "!echo a") == "a\n"
    assert "Wall time" in printed(box, "%time 1")
    assert printed(box, "%%bash\necho $((1+2))") == "3\n"
    assert run(box, "import asyncio\nawait asyncio.sleep(0.01, 5)").text == "5"
    assert "Docstring" in run(box, "len?").results[0].text
    assert run(box, "\ufeffy = 1\r\ny\r\n").text == "1"
    assert run(box, "import PIL.Image, scipy, sklearn\nPIL.Image.new('RGB', (2, 2))").results[0].png


def test_an_error_has_its_traceback(box):
    error = box.run_code("def divide():\n    return 1 / 0\ndivide()").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "return 1 / 0" in error.traceback
    error = box.run_code("\nfunction bad() { throw new TypeError('no') }\nbad()", language="js").error
    assert (error.name, error.value) == ("TypeError", "no") and ":2:" in error.traceback
    assert box.run_code("(exit 4)", language="bash").error.value == "4"


def test_every_type_of_result(box):
    code = """from IPython.display import *
display(HTML('<b>x</b>'), Markdown('*x*'), Latex('$x$'), SVG('<svg/>'), JSON({'a': 1}), Javascript('1'))
display({'application/pdf': b'%PDF', 'image/jpeg': b'j', 'x/y': {'z': float('nan')}}, raw=True)"""
    html, markdown, latex, svg, data, script, rest = run(box, code).results
    assert (html.html, markdown.markdown, latex.latex, svg.svg) == ("<b>x</b>", "*x*", "$x$", "<svg/>")
    assert (data.json, script.javascript) == ({"a": 1}, "1")
    assert (base64.b64decode(rest.pdf), rest.jpeg, rest.extra) == (b"%PDF", "ag==", {"x/y": {"z": None}})


def test_a_frames_odd_values_become_json(box):
    code = """import pandas as pd
pd.DataFrame({'when': pd.to_datetime(['2020-01-02', None]), 1: [float('inf'), 1.5]})"""
    assert run(box, code).results[0].data == {"when": ["2020-01-02T00:00:00", None], "1": [None, 1.5]}


@pytest.mark.parametrize(
    "code",
    [
        "ring = []; ring.append(ring); ring",
        "[object(), 1j]",
        "import pandas as pd; pd.DataFrame([[1, 2]], columns=['a', 'a'])",
    ],
)
def test_what_cannot_be_data_is_text(box, code):
    result = run(box, code).results[0]
    assert result.text and not result.json and not result.data


@pytest.mark.parametrize("plot", ["imshow([[1, 2]])", "bar(['a'], [float('nan')])", "polar([1, 2])"])
def test_what_is_no_plain_chart_is_still_a_picture(box, plot):
    result = run(box, f"import matplotlib.pyplot as plt\nplt.{plot}\nplt.show()").results[0]
    assert base64.b64decode(result.png).startswith(b"\x89PNG")


def test_javascript_and_typescript(box):
    run(box, "const a = 1; class K { m() { return 2 } }", "js")
    assert run(box, "const a = await Promise.resolve(4); [a, new K().m()]", "js").text == "[ 4, 2 ]"
    assert run(box, "import { join } from 'node:path'\njoin('a', typeof require)", "js").text == "a/function"
    typed = "interface P { x: number }\nenum E { A }\nconst p: P = { x: E.A }; await p"
    assert run(box, typed, "ts").text == "{ x: 0 }"
    assert run(box, "console.error('e')", "js").logs.stderr == ["e\n"]


@pytest.mark.parametrize("language", SHOW_VARIABLE)
def test_a_cells_variables_last_for_that_cell(box, language):
    assert printed(box, SHOW_VARIABLE[language], language, envs={"GIVEN": "\"'\\\n!é"}) == "\"'\\\n!é"
    assert printed(box, SHOW_VARIABLE[language], language) == AWKWARD


def test_contexts_are_apart_and_can_be_restarted_and_removed(box):
    context = box.create_code_context(cwd="/usr")
    run(box, "only_here = 1", context=context)
    assert run(box, "import os; os.getcwd()", context=context).text == "/usr"
    assert box.run_code("only_here").error.name == "NameError"
    box.restart_code_context(context)
    assert box.run_code("only_here", context=context).error.name == "NameError"
    assert context.id in {each.id for each in box.list_code_contexts()}
    box.remove_code_context(context)
    with pytest.raises(Exception, match="not found"):
        box.run_code("1", context=context)


def test_output_comes_while_the_cell_runs(box):
    code = "import os, time\nprint('a', end='')\nwhile not os.path.exists('/tmp/seen'): time.sleep(.01)"
    assert run(box, code, on_stdout=lambda _: box.files.write("/tmp/seen", "")).logs.stdout == ["a"]


@pytest.mark.parametrize(
    ("language", "endless", "show"),
    [
        ("python", "print(1)\nwhile True: pass", "print(kept)"),
        ("python", "!echo; sleep 999", "print(kept)"),
        ("js", "console.log(1); while (true) {}", "console.log(kept)"),
        ("js", "console.log(1); await new Promise(() => {})", "console.log(kept)"),
        ("bash", "echo; sleep 999", "echo $kept"),
    ],
)
def test_a_cell_is_interrupted_when_its_client_leaves(recipe_server, box, language, endless, show):
    run(box, "kept=7", language)
    with running_cell(recipe_server, box, code=endless, language=language):
        pass
    assert printed(box, show, language) == "7\n"


def test_the_sdks_timeout_frees_the_kernel(box):
    with pytest.raises(TimeoutException):
        box.run_code("import time; time.sleep(999)", timeout=2)
    assert run(box, "1").text == "1"


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "print('last', end=''); import os; os._exit(3)"),
        ("js", "process.stdout.write('last'); process.exit(3)"),
        ("bash", "printf last; exit 3"),
    ],
)
def test_a_dead_kernel_is_reported_and_replaced(box, language, code):
    fatal = box.run_code(code, language=language)
    assert (fatal.error.name, fatal.logs.stdout) == ("DeadKernelError", ["last"])
    assert "status 3" in fatal.error.value
    fresh = run(box, SHOW_VARIABLE[language], language)
    assert (fresh.execution_count, "".join(fresh.logs.stdout)) == (1, AWKWARD)


def test_output_beyond_the_memory_streams_and_a_hog_is_told_the_cause(recipe_server):
    with create(recipe_server, metadata={"hutch.memory_mb": "128"}) as box:
        with post_cell(recipe_server, box, code="for _ in range(1500): print('x' * 99_999)") as reply:
            lines = map(json.loads, reply.iter_lines())
            assert sum(len(event["text"]) for event in lines if event["type"] == "stdout") == 150_000_000
        assert "out of memory" in box.run_code("hog = [b'x' * 2**20 for _ in range(512)]").error.value
        assert run(box, "1").text == "1"


def test_a_cell_is_told_why_the_network_refused_it(box):
    told = "".join(run(box, "!curl --silent http://closed.example.test").logs.stderr)
    assert f"hutch allow {box.sandbox_id} closed.example.test" in told
    assert run(box, "1").logs.stderr == []


def test_a_language_that_is_not_installed_is_named(box):
    with pytest.raises(Exception, match="code-interpreter-r-java"):
        box.run_code("1", language="r")
    with pytest.raises(Exception, match="cobol is not installed"):
        box.run_code("1", language="cobol")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({}, "code is missing"),
        ({"code": 1}, "must be a string"),
        ({"code": "1", "env_vars": {"a=": "b"}}, "'a='"),
        ({"code": "1", "language": "js", "context_id": "x"}, "not both"),
    ],
)
def test_a_bad_cell_is_refused_with_the_cause(recipe_server, box, body, words):
    with post_cell(recipe_server, box, **body) as reply:
        assert reply.status_code == 400 and words in reply.read().decode()


def test_the_host_logs_a_cell_and_wants_the_token(recipe_server, box):
    run(box, "'a cell to find'")
    assert "'a cell to find'" in log(recipe_server, box)
    *_, begun, ended = events(recipe_server, box.sandbox_id, "--type", "cell")
    assert (begun["data"]["code"], begun["data"]["run"]) == ("'a cell to find'", ended["data"]["run"])
    assert "a cell to find" in kept_output(recipe_server, ended)
    reply = recipe_server.http.post("/execute", headers=routing(box, 49999), json={"code": "1"})
    assert reply.status_code == 401


def test_a_kill_ends_a_running_cell_with_an_error(recipe_server):
    with create(recipe_server) as box, pytest.raises(TimeoutException, match="killed"):
        box.run_code("import time; print(1); time.sleep(999)", on_stdout=lambda _: box.kill())


def test_another_template_says_that_it_has_no_interpreter(recipe_server):
    with create(recipe_server, template="base") as box, pytest.raises(Exception, match="code-interpreter-v1"):
        box.run_code("1")


def test_a_first_create_starts_the_build_and_reports_its_failure(world, new_server):
    """The test mirror has none of the recipe's packages."""
    variables = environment(PIP_INDEX_URL=f"https://{goods.PYPI}/simple")
    server = new_server(world.settings, environment=variables).start()
    with pytest.raises(Exception, match=r"hutch template build code-interpreter-v1.*RUN"):
        create(server)
    assert world.requests and "COPY requirements.txt" in server.log


def test_cells_are_replayed(recipe_server):
    with create(recipe_server) as box:
        box.run_code("import os, time\nx = 6\nprint(1, flush=True); time.sleep(0.05); print(2)\nx * 7")
        box.run_code("1 / 0")
        box.run_code("print(os.environ['E2B_SANDBOX_ID'])")
    report = json.loads(hutch("replay", "--json", box.sandbox_id, env=recipe_server.env).stdout)
    assert (report["steps"], report["difference"]["recorded"]["output"]["text"]) == (3, f"{box.sandbox_id}\n")
