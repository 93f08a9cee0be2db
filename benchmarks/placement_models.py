"""Whether `placement` is right on whole models, and what a further shape costs.

    python -m benchmarks.placement_models [EXPORTED]

EXPORTED is a folder that `../shared/tools/export_models.py` has filled. Without it, only the models under
`../shared/real` are measured. The comparison with PyTorch's counter needs torch and transformers, and builds each
network from its configuration, without weights. The exit code is 1 if a target is missed.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path

from e5tools import placement
from e5tools.commands.placement.result import Placement

REAL = Path(__file__).resolve().parents[2] / "shared/real"
PASSING = ("resnet50", "resnet50_enumerated", "minilm", "minilm_int8", "minilm_palette4", "t5_encoder")
FAILING = ("resnet50_fp32", "resnet50_range", "minilm_fp32", "minilm_int4_blocks")
MOST_UNDECIDED, MOST_FLOPS_ERROR = 0.01, 0.03

Row = tuple[str, str, bool]
"""What was measured, the figure with its target, and whether the target is met."""


def undecided(results: dict[str, Placement]) -> Row:
    shares = [
        (share.fraction, name)
        for name, result in results.items()
        for function in result.functions
        for share in function.arithmetic
        if share.outcome == "unknown"
    ]
    worst, name = max(shares)
    where = f", in {name}" if worst else ""
    return (
        f"cannot tell, over {len(results)} models",
        f"at most {worst:.2%}{where} (target 1%)",
        worst <= MOST_UNDECIDED,
    )


def pytorch_flops() -> Iterator[tuple[str, int, int]]:
    """The name of an exported model, the index of one of its shapes, and PyTorch's count for that."""
    import torch
    import transformers
    from torch.utils.flop_counter import FlopCounterMode

    image, larger = torch.zeros(1, 3, 224, 224), torch.zeros(1, 3, 320, 320)
    tokens = torch.zeros(1, 32, dtype=torch.long)
    networks = [
        ("resnet50", 0, "microsoft/resnet-50", transformers.AutoModelForImageClassification, image),
        ("resnet50_enumerated", 1, "microsoft/resnet-50", transformers.AutoModelForImageClassification, larger),
        ("minilm", 0, "sentence-transformers/all-MiniLM-L6-v2", transformers.AutoModel, tokens),
        ("t5_encoder", 0, "google-t5/t5-small", transformers.AutoModelForTextEncoding, tokens),
    ]
    for name, index, source, loader, given in networks:
        network = loader.from_config(transformers.AutoConfig.from_pretrained(source), attn_implementation="eager")
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            network.eval()(given)
        yield name, index, counter.get_total_flops()


def seconds(work: Callable[[], object]) -> float:
    """The least CPU time of three runs."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def further_shapes(name: str, path: Path) -> Row:
    """The first shape pays for reading the model. It is measured as the same program without its other shapes."""
    text = path.read_bytes()  # Bytes have no folder, so no weight file can be read.
    shapes = len(placement(text).functions)
    only_default = text.replace(b'"EnumeratedShapes"', b'"OtherShapes"')
    assert len(placement(only_default).functions) == 1
    first, whole = seconds(lambda: placement(only_default)), seconds(lambda: placement(text))
    ratio = (whole - first) / (shapes - 1) / first
    said = f"{ratio:.2f} of the first, which takes {first * 1000:.0f} ms (target under 1)"
    return f"each further one of {shapes} shapes of {name}", said, ratio < 1


def exported_rows(results: dict[str, Placement]) -> Iterator[Row]:
    for name, result in results.items():
        wanted = "passed" if name in PASSING else "failed"
        yield name, f"{result.verdict} (target {wanted})", result.verdict == wanted
    if not (find_spec("torch") and find_spec("transformers")):
        print("not measured: the arithmetic, since torch or transformers is not installed")
        return
    for name, index, theirs in pytorch_flops():
        error = abs((results[name].functions[index].flops or 0) / theirs - 1)
        yield f"arithmetic of {name}", f"{error:.2%} from PyTorch's {theirs:,} (target 3%)", error <= MOST_FLOPS_ERROR


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("exported", nargs="?", type=Path)
    folder = parser.parse_args().exported
    exported = {name: placement(folder / name) for name in PASSING + FAILING} if folder else {}
    real = {path.name: placement(path) for path in sorted([*REAL.glob("mil/*"), *REAL.glob("models/*.ml*")])}
    static = {name: result for name, result in real.items() if result.functions[0].shape_source == "fixed"}
    rows = [*exported_rows(exported)] if exported else []
    rows += [undecided(exported | static), further_shapes("wax_minilm", REAL / "mil/wax_minilm/model.mil")]
    for what, figure, is_met in rows:
        print(f"{what:48} {figure}{'' if is_met else '  MISSED'}")
    return not all(is_met for _, _, is_met in rows)


if __name__ == "__main__":
    sys.exit(main())
