"""`python -m beamlet compile MODEL.pt2`"""

import argparse
import sys

from beamlet import ExportError, add_code

EXIT_MODEL = 4


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m beamlet")
    commands = parser.add_subparsers(dest="command", required=True)
    command = commands.add_parser("compile", help="add code for this machine to an exported model")
    command.add_argument("model", help="a file from beamlet.export or torch.export.save")
    command.add_argument(
        "--device",
        action="append",
        choices=["cpu", "cuda"],
        help="may be repeated; by default, those present",
    )
    arguments = parser.parse_args()
    try:
        for description in add_code(arguments.model, arguments.device):
            print(f"{arguments.model}: added code for {description}")
    except (ExportError, OSError) as error:
        print(f"beamlet: {arguments.model}: {error}", file=sys.stderr)
        return EXIT_MODEL
    return 0


if __name__ == "__main__":
    sys.exit(main())
