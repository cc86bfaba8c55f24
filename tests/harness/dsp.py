"""The settings of the FastRPC mock (tests/hexagon/cdsprpc.cpp), and what it has logged."""

from harness import BUILD


class Dsp:
    library = BUILD / "share/wherry/dsp/libwherry_hexagon_skel.so"

    def __init__(self, folder):
        self.log = folder / "dsp.log"
        self.log.touch()

    def env(self, **settings):
        chosen = {f"DOUBLE_{name.upper()}": str(value) for name, value in settings.items()}
        return {
            "LD_LIBRARY_PATH": str(BUILD / "tests/hexagon"),
            "DOUBLE_LOG": str(self.log),
        } | chosen

    def events(self, start):
        lines = self.log.read_text().splitlines()
        assert not [line for line in lines if line.startswith("broken")]
        return [line for line in lines if line.startswith(start)]
