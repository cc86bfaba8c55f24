"""PyTorch is in an environment of its own, which `make test-models` installs."""

import pytest

from harness import ROOT

PYTHON = ROOT / ".venv-torch/bin/python"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PYTHON.exists(), reason="needs `scripts/setup.sh torch`"),
]


def test_a_module_gives_pytorchs_answers(finished):
    finished(
        """
        import tracemalloc, numpy as np, torch, wherry
        from torch import nn

        def same(ours, theirs):
            np.testing.assert_allclose(ours, theirs.detach().numpy(), rtol=0, atol=1e-5)

        torch.manual_seed(0)
        net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(),
                            nn.Flatten(), nn.Linear(8 * 6 * 6, 5))
        net(torch.randn(4, 3, 8, 8) + 1)
        net[3].eval()
        x = torch.randn(2, 3, 8, 8)
        module = wherry.compile(net, x)
        assert [part.training for part in net] == [True, True, True, False, True, True]
        same(module.run(x.requires_grad_())["output"], net.eval()(x))
        same(module.run(x.to(memory_format=torch.channels_last))["output"], net(x))

        class Pair(nn.Module):
            def forward(self, tokens, scale):
                return {"mean": tokens.mean(0) * scale, "twice": tokens * 2}

        module = wherry.compile(
            Pair(), {"tokens": torch.randn(3, 4), "scale": np.float32([2])},
            dynamic_shapes={"tokens": {0: torch.export.Dim("seq")}, "scale": None})
        assert module.inputs[0].shape == ("seq", 4)
        tokens, twice = torch.randn(100_000, 4), torch.zeros(100_000, 4)
        instance = module.instance()
        tracemalloc.start()
        outputs = instance.run_into({"twice": twice}, tokens=tokens, scale=[3])
        assert tracemalloc.get_traced_memory()[1] < tokens.nbytes / 10
        tracemalloc.stop()
        same(outputs["mean"], tokens.mean(0) * 3)
        assert torch.equal(twice, tokens * 2)
        narrow = tokens[:5].bfloat16()
        same(module.run(narrow, [1])["twice"], narrow.float() * 2)

        class Fickle(nn.Module):
            def forward(self, x):
                return x * len(set(x.tolist()))

        fickle = Fickle(), torch.ones(3)
        for arguments, error in [((net,), wherry.UsageError), (fickle, wherry.CompileError)]:
            try:
                wherry.compile(*arguments)
            except error:
                continue
            raise AssertionError(arguments)
        """,
        python=PYTHON,
    )
