"""Loading, engine choice, handlers and the C interface."""

import json
import math
import subprocess
import zipfile

import numpy as np
import pytest
import torch
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop
from torch.export.pt2_archive._package import package_pt2

import beamlet
from conftest import BUILD, unsanitized
from events import collection, job, output, save, toy_job
from graphs import Case, assert_close, expected_of, module_for, run_modules, save_events, save_graph
from models import AUTO, Model, assert_equal, centred, eager, module, rows, scores, tensor

FEATURES = [["Jet.a", "Jet.b", "Jet.c", "Jet.d"]]
SCORES = [["Jet.p", "Jet.q"]]


def run_case(cli, function, *args, **more):
    """Checks a function against eager, and returns what the report says of it."""
    case = Case(function)
    net = module_for("y", case, save_graph(case, cli.folder / "m.pt2")) | more
    events = save_events(cli)
    report, found = run_modules(cli, {"y": net}, *args)
    assert_close(found["y"], expected_of(case, events), "y")
    return report["y"]


def net(path, **more):
    return job(
        {"net": {"type": "pytorch", "model": path, "inputs": FEATURES, "outputs": SCORES} | more}
    )


@pytest.mark.parametrize(
    ("function", "handled", "calls"),
    [
        (lambda x: x.tanh().erfinv() * 2, "1 erfinv", 1),
        (lambda x: (x.double() / 3).sum(1).float(), "1 sum", 1),
        (lambda x: x.roll(1, 2).clone().lgamma_().clamp(max=5), "1 roll, 1 lgamma_", 1),
        (lambda x: x.median(1).values + x.cummax(0).values[:, 0], "1 median, 1 cummax", 1),
        (
            lambda x: nn.functional.interpolate(x, 9, mode="nearest-exact"),
            "1 _upsample_nearest_exact1d",
            1,
        ),
        (lambda x: x[x[:, 0, 0] > 0].sum(0), "1 index", 10),
        (lambda x: x * (x > 0).sum().item() / 99, "1 item", 8),
    ],
)
def test_aten_runs_what_has_no_native_kernel(cli, function, handled, calls):
    report = run_case(cli, function, "--set", "modules.y.engine=auto")
    assert report["engine"] == "graph"
    assert f"aten: {handled}" in report["handlers"]
    assert report["calls"] == calls


@pytest.mark.parametrize(("name", "engine"), [("tagger", "graph"), ("dispatched", "aot")])
def test_auto_takes_the_graph_where_all_of_it_is_native(cli, name, engine):
    events = save(cli, Jet=collection([3, 0, 40]))
    report = cli.run(job({"net": module(name, FEATURES, SCORES, engine="auto")})).report
    assert report["modules"]["net"]["engine"] == engine
    assert_equal(output(cli).Jet, eager(name, events, lambda e: [tensor(e.Jet, "abcd")]), "pq")


@unsanitized
def test_native_kernels_need_no_libtorch(cli):
    save_graph(Model(scores), cli.folder / "m.pt2", (rows(),))
    cli.env["LD_DEBUG"] = "files"
    toy = toy_job(5, net("m.pt2", inputs=[["Jet.pt", "Jet.eta", "Jet.phi", "Jet.mass"]])["modules"])
    loaded = cli.run(toy, "--backend", "auto").stderr
    assert "pytorch.so" in loaded
    assert "libtorch" not in loaded


def test_scan(cli):
    def step(state, row):
        return (state.roll(1, -1) + row).tanh(), state * 2

    def both_ways(x):
        _, of_rows = scan(step, torch.zeros(4, 6), x)
        last, of_each = scan(step, x[:, 0].clone(), x, dim=1, reverse=True)
        return of_rows + of_each.sum(0)[:, None] + last[:, None]

    def by_hand(state, rows):
        results = []
        for row in rows:
            state, result = step(state, row)
            results.append(result)
        return state, torch.stack(results)

    def expected(x):
        last, of_each = by_hand(x[:, 0], x.unbind(1)[::-1])
        return by_hand(torch.zeros(4, 6), x)[1] + of_each.sum(0)[:, None] + last[:, None]

    example = (torch.randn(9, 4, 6),)
    program = torch.export.export(Case(both_ways), example, dynamic_shapes=(AUTO,), strict=True)
    torch.export.save(program, cli.folder / "m.pt2")
    events = save_events(cli, counts=[3, 1, 17])
    report, found = run_modules(cli, {"y": module_for("y", expected, cli.folder / "m.pt2")})
    assert_close(found["y"], expected_of(expected, events), "scan")
    assert "control: 2 higher_order.scan" in report["y"]["handlers"]


def test_loops_and_a_branch_that_must_not_run(cli):
    linear = nn.Linear(6, 6)

    class Looping(nn.Sequential):
        def forward(self, x):
            def step(count, a, b):
                return count + 1, linear(b).tanh() + x, a.clone()

            index = (x.abs() * 1.7).long()
            y = torch.cond(index.max() < 6, lambda: x.gather(2, index), lambda: x * 2)
            steps = (x > 0).sum() % 5
            _, a, b = while_loop(lambda n, *_: n < steps, step, (torch.tensor(0), y, -x))
            parts = map_rows(
                lambda part, w: (part @ w).sin(), (a + b).transpose(0, 1), linear.weight
            )
            return parts.transpose(0, 1)

    case = Case(Looping(linear))
    events = save_events(cli, counts=[3, 2, 0, 17, 40, 2, 5])
    module = module_for("y", case, save_graph(case, cli.folder / "m.pt2"))
    report, found = run_modules(cli, {"y": module})
    assert_close(found["y"], expected_of(case, events), "y")
    assert "aten" not in report["y"]["handlers"]


def test_branches_of_different_shapes(cli):
    def branch(x):
        return torch.cond(x.sum() > 0, lambda: x[:, :1] * 3, lambda: x * 2).sum(1)

    assert run_case(cli, branch)["calls"] == 8


def test_a_write_through_windows(cli):
    run_case(cli, lambda x: (y := x * 2, y.unfold(2, 2, 3).add_(1))[0])


def test_a_write_through_an_einsum_that_only_permutes(cli):
    def write(x):
        y = x * 2
        turned, summed = torch.einsum("bij->bji", y), torch.einsum("bij->bj", y)
        turned[:, 1].add_(1)
        return y + summed.mul_(3)[:, None]

    run_case(cli, write)


def test_narrow_dtypes_and_rare_arguments(cli):
    def many(x):
        byte = x.abs().mul(30).to(torch.uint8)
        index = byte.long() % 6
        results = [
            byte > -100,
            byte // -200,
            byte.maximum(torch.tensor(258)),
            byte > byte.to(torch.int8),
            (byte[0, 0, 0] > (byte + 128).to(torch.int8)[0, 0, 1]).expand_as(x),
            byte.scatter_reduce(2, index, byte * 3, "mean"),
            byte.slice_scatter(index[:, :2] * 99, 1, 0, 2),
            byte.diagonal_scatter(index[:, 0, :4] * 99, 0, 1, 2),
            (x > 0).select_scatter(x[:, 0], 1, 1),
            (x > 0).any(dim=()),
            nn.functional.celu(x, -4),
        ]
        return torch.stack([result.float() for result in results], 1)

    case = Case(many)
    events = save_events(cli, counts=[3, 20])
    net = module_for("y", case, save_graph(case, cli.folder / "m.pt2"))
    assert_close(run_modules(cli, {"y": net})[1]["y"], expected_of(case, events), "y")


class FinalStates(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.lstm, self.function = nn.LSTM(6, 5, batch_first=True, bidirectional=True), function

    def forward(self, x):
        return self.function(*self.lstm(x)[1])


def test_the_misrecorded_states_of_an_lstm(cli):
    report = run_case(cli, FinalStates(lambda h, c: torch.cat([h[0], c.sum(0)], -1).softmax(1)))
    assert "aten" not in report["handlers"]

    case = Case(FinalStates(lambda h, _: h.transpose(0, 1).flatten(1)))
    net = module_for("y", case, save_graph(case, cli.folder / "m.pt2"))
    assert (
        "transpose uses; export the model with"
        in cli.run(job({"y": net}), "--overwrite", code=4).stderr
    )
    beamlet.export(case, (torch.randn(9, 4, 6),), cli.folder / "m.pt2", aot=[])
    events = save_events(cli)
    assert_close(run_modules(cli, {"y": net})[1]["y"], expected_of(case, events), "y")


def test_autocast(cli):
    torch.manual_seed(0)
    linear, norm = nn.Linear(6, 6), nn.LayerNorm(6)

    class Mixed(nn.Sequential):
        def forward(self, x):
            with torch.autocast("cpu", torch.bfloat16):
                y = super().forward(x)
                with torch.autocast("cpu", enabled=False):
                    exact = self[0](x)
                return torch.cat([y.softmax(2), y @ x.mT @ x, exact], 1)

    nn.init.normal_(norm.weight)
    run_case(cli, Mixed(linear, norm))


def test_check_shows_the_handlers_and_the_batching(cli):
    save(cli, Jet=collection([3]))
    save_graph(Model(centred), cli.folder / "m.pt2", (rows(),))
    plan = cli("check", cli.write(net("m.pt2"))).stdout
    assert "handlers   native: 1 mean, 1 sub, 2 linear, 1 tanh" in plan
    assert "lifted onto the batch, with some steps for each event, since mean mixes rows" in plan


@torch.library.custom_op("physics::wrap_phi", mutates_args=())
def wrap_phi(phi: torch.Tensor) -> torch.Tensor:
    return (phi + math.pi) % (2 * math.pi) - math.pi


wrap_phi.register_fake(torch.empty_like)


def test_a_plugin_handles_a_custom_operator_and_a_sub_graph(cli):
    plugin = f"plugins={BUILD}/examples/handlers.so"
    report = run_case(cli, lambda x: wrap_phi(3 * x).cosh().log(), "--set", plugin)
    assert (
        report["handlers"] == "native: 1 mul; wrap_phi: 1 physics.wrap_phi; log_cosh: 1 cosh, 1 log"
    )
    assert report["calls"] == 1
    said = cli("run", "job.yaml", "--overwrite", code=4).stderr
    assert "no handler takes its operator physics.wrap_phi" in said


def test_one_of_several_models_by_name(cli):
    models = {"plain": Model(scores), "centred": Model(centred)}
    programs = {
        k: torch.export.export(m, (rows(),), dynamic_shapes=(AUTO,)) for k, m in models.items()
    }
    package_pt2(cli.folder / "m.pt2", exported_programs=programs)
    events = save(cli, Jet=collection([3, 0, 40]))
    said = cli.run(net("m.pt2"), code=4).stderr
    assert "`model_name` takes one of: plain centred" in said
    cli.run(net("m.pt2", model_name="centred"))
    assert_equal(output(cli).Jet, eager("centred", events, lambda e: [tensor(e.Jet, "abcd")]), "pq")


def rewritten(path, edit):
    """Changes each entry with edit(name, content); None leaves it out."""
    with zipfile.ZipFile(path) as old:
        entries = {name: edit(name, old.read(name)) for name in old.namelist()}
    with zipfile.ZipFile(path, "w") as new:
        for name, content in entries.items():
            if content is not None:
                new.writestr(name, content)
    return path


class Stored(nn.Module):
    """Weights that are views of one storage, a buffer not saved with them, and a constant."""

    def __init__(self):
        super().__init__()
        storage = torch.randn(6, 8)
        self.left, self.right = nn.Parameter(storage[1:5, ::2].T), nn.Parameter(storage[2:, 1:3])
        self.register_buffer("offset", torch.randn(4), persistent=False)
        self.mask = torch.tensor([True, False])

    def forward(self, x):
        return (x @ self.left + self.offset).to(x.device) @ self.right * self.mask + torch.ones(
            2, device=x.device
        )


def test_every_kind_of_stored_tensor_from_any_device(cli):
    model = Stored()
    path = save_graph(model, cli.folder / "m.pt2", (rows(),))
    rewritten(path, lambda _, text: text.replace(b'"cpu", "index": null', b'"cuda", "index": 1'))
    assert b'"cuda"' in path.read_bytes()
    events = save(cli, Jet=collection([3, 0, 40]))
    cli.run(net("m.pt2"))
    assert_equal(output(cli).Jet, [model(tensor(e.Jet, "abcd")).detach() for e in events], "pq")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda n, text: None if n.endswith("weight_1") else text,
            "it lacks its weight net.0.bias",
        ),
        (lambda n, text: text[:8] if n.endswith("weight_0") else text, "weight_0 is too short"),
        (
            lambda _, text: text.replace(b'pickle": false', b'pickle": true'),
            "net.0.weight is a pickle",
        ),
    ],
)
def test_a_weight_that_cannot_be_read_is_named(cli, edit, message):
    save(cli, Jet=collection([3]))
    rewritten(save_graph(Model(scores), cli.folder / "m.pt2", (rows(),)), edit)
    assert message in cli.run(net("m.pt2"), code=4).stderr


def test_the_graph_runs_where_the_code_cannot_and_is_checked_too(cli):
    events = save(cli, Jet=collection([3, 0, 40]))
    path = cli.folder / "m.pt2"
    path.write_bytes(module("dispatched", [], [])["model"].read_bytes())
    rewritten(path, lambda _, text: text.replace(b'"machine": "', b'"machine": "not '))
    assert cli.run(net("m.pt2")).report["modules"]["net"]["engine"] == "graph"
    assert_equal(
        output(cli).Jet, eager("dispatched", events, lambda e: [tensor(e.Jet, "abcd")]), "pq"
    )
    rewritten(path, lambda name, text: bytes(len(text)) if name.endswith("weight_1") else text)
    assert "is not what it was in Python" in cli.run(net("m.pt2"), "--overwrite", code=4).stderr


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(2))

    def forward(self, x):
        return x[:, :2] + self.calls.add_(1)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Counting(), "the model changes its own calls"),
        (Model(lambda _, x: (x.hsplit(2)[0].zero_(), x[:, :2])[1]), "writes through a view"),
        (
            Model(lambda _, x: (torch.einsum("...i->...i", x).zero_(), x[:, :2])[1]),
            "writes through a view",
        ),
        (
            Model(lambda _, x: (torch.broadcast_tensors(x + 1, x)[1], x.zero_())[0][:, :2]),
            "writes through a view",
        ),
        (Model(lambda _, x: (torch._foreach_add_([x], 1), x[:, :2])[1]), "works in place without"),
        (Model(lambda _, x: (x[2] + x)[:, :2] if x.shape[0] else x), "event 1 of in.parquet"),
        (
            Model(lambda _, x: x[:, :2][x[:, 0].mul(0).long() + 2]),
            "index out of bounds: 2 for a size of 2",
        ),
        (Model(lambda _, x: (x.long() // x.mul(0).long())[:, :2]), "an integer is divided by zero"),
    ],
)
def test_what_eager_could_not_do_either(cli, model, message):
    save(cli, Jet=collection([9, 2]))
    save_graph(model, cli.folder / "m.pt2", (rows() + 5,))
    assert message in cli.run(net("m.pt2"), code=4).stderr


def test_fixed_shapes_are_lifted_onto_the_events(cli):
    """x has rows, y one row of event values, and z is a scalar."""

    class Mixed(Model):
        def forward(self, x, y, z):
            return self.net(x * z + y), self.net(y).softmax(1)[0] + x.sum()

    model = Mixed(None)
    beamlet.export(model, (rows(), rows(1), torch.tensor(2.0)), cli.folder / "m.pt2", aot=[])
    events = save(cli, Jet=collection([3, 0, 40] * 200), met=np.linspace(-1, 1, 600))
    inputs = [*FEATURES, ["met", "met", "event", "met"], "met"]
    report = cli.run(
        net("m.pt2", inputs=inputs, outputs=[*SCORES, "pair"]), "--batch-events", 600
    ).report
    given = [
        (tensor(e.Jet, "abcd"), torch.tensor([[e.met, e.met, e.event, e.met]]).float())
        for e in events
    ]
    with torch.no_grad():
        expected = [model(x, y, y[0, 0]) for x, y in given]
    assert_equal(output(cli).Jet, [result[0] for result in expected], "pq")
    assert_equal(output(cli).pair, [result[1] for result in expected])
    assert report["modules"]["net"]["calls"] == 1


def test_bf16_only_on_request_and_only_where_there_are_such_products(cli):
    torch.manual_seed(0)
    convolution, linear = nn.Conv1d(4, 7, 3), nn.Linear(28, 33)
    case = Case(nn.Sequential(convolution, nn.Flatten(), nn.ReLU(), linear))
    modules = {
        "y": module_for("y", case, save_graph(case, cli.folder / "m.pt2")) | {"precision": "bf16"}
    }
    events = save_events(cli)
    cli.env["BEAMLET_CPU_ISA"] = "baseline"
    report, found = run_modules(cli, modules)
    assert report["y"]["precision"].startswith("fp32")
    assert_close(found["y"], expected_of(case, events), "fp32")

    cli.env["BEAMLET_CPU_ISA"] = "emulated"
    report, found = run_modules(cli, modules)
    assert report["y"]["precision"] == "bf16"
    assert 1e-4 < np.abs(found["y"] - expected_of(case, events)).max() < 3e-2
    for layer in (convolution, linear):
        layer.weight.data = layer.weight.data.bfloat16().float()
        layer.register_forward_pre_hook(lambda _, args: args[0].bfloat16().float())
    # An activation near a tie may round the other way.
    assert np.quantile(np.abs(found["y"] - expected_of(case, events)), 0.95) < 1e-6


@pytest.mark.parametrize("function", [scores, centred])
@pytest.mark.parametrize("count", [1, 200])
def test_the_c_interface_example(cli, function, count):
    model, x = Model(function), rows(count)
    beamlet.export(model, (rows(),), cli.folder / "m.pt2", aot=[])
    command = [BUILD / "examples" / "predict", cli.folder / "m.pt2", str(count)]
    numbers = json.dumps(x.flatten().tolist())[1:-1].replace(",", "")
    printed = subprocess.run(
        command, input=numbers, capture_output=True, text=True, check=True
    ).stdout
    assert_close(np.array(printed.split(), np.float32), model(x).detach().flatten().numpy(), "y")
