"""A network as lines of PyTorch."""

from funcspace.machines.network import Network

WIDE = 1024  # stands in for infinite width
_MODULES = {"relu": "nn.ReLU()", "gelu": "nn.GELU()", "tanh": "nn.Tanh()"}
_MODULES |= {"linear": "nn.Identity()", "leaky_relu": "nn.LeakyReLU({})"}
_FORMULAS = {"erf": "x.erf()", "sign": "1.0 - 2.0 * (x < 0)", "cubic": "x + {} * x**3"}

_OWN_MODULE = """
class Activation(nn.Module):
    def forward(self, x):
        return {}
"""
_LINES = """\
from torch import nn
{definition}
widths = {widths}
layers = []
for fan_in, fan_out in zip(widths, widths[1:]):
    layer = nn.Linear(fan_in, fan_out, bias={has_bias})
    nn.init.normal_(layer.weight, std={sigma_w:.6g} / fan_in**0.5)
{bias}    layers += [layer, {module}]
model = nn.Sequential(*layers[:-1])
"""


def torch_lines(network: Network, features: int, outputs: int) -> str | None:
    """Return code that draws one such network, or None if it is no plain stack of layers."""
    plain = Network(
        network.depth, network.activation, network.width, network.sigma_w, network.sigma_b
    )
    if network != plain or network.depth == 0 or not isinstance(network.activation, str):
        return None
    name, _, parameter = network.activation.partition(":")
    if name not in _MODULES | _FORMULAS:
        return None
    hidden = network.hidden_widths or (WIDE,) * (network.depth - 1)
    bias = f"    nn.init.normal_(layer.bias, std={network.sigma_b:.6g})\n"
    return _LINES.format(
        definition=_OWN_MODULE.format(_FORMULAS[name].format(parameter))
        if name in _FORMULAS
        else "",
        widths=[features, *hidden, outputs],
        has_bias=network.sigma_b > 0,
        sigma_w=network.sigma_w,
        bias=bias if network.sigma_b else "",
        module=_MODULES.get(name, "Activation()").format(parameter),
    )
