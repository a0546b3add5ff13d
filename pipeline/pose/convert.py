"""`python -m` this to turn pose weights into ONNX graphs. Only this process loads torch."""

import shutil
import sys
from pathlib import Path

import onnx

from motionprint.pipeline.pose import graphs


def convert(source: Path, folder: Path) -> None:
    kind = source.suffix.lower()
    if kind == ".onnx":
        model = onnx.load(source)
    elif kind == ".pt":
        from ultralytics import YOLO

        # The export lands beside its input, whose folder may be read-only.
        copy = shutil.copyfile(source, folder.with_name("weights.pt"))
        model = onnx.load(
            YOLO(copy).export(format="onnx", dynamic=True, simplify=False, device="cpu")
        )
    elif kind == ".pth":
        from motionprint.pipeline.pose.hrnet import export_hrnet

        model = export_hrnet(source)
    else:
        raise ValueError("it must be a YOLO .pt, an HRNet .pth or an .onnx file")
    folder.mkdir()
    for name, graph in graphs.prepare(model).items():
        onnx.save(graph, folder / f"{name}.onnx")


if __name__ == "__main__":
    try:
        convert(Path(sys.argv[1]), Path(sys.argv[2]).absolute())
    except Exception as error:
        sys.exit(" ".join(str(error).split())[:500] or type(error).__name__)
