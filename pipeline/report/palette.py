"""The fixed colours. A lone run's plots need only these, and so no pandas."""

BLUE, ORANGE, GREEN, RED, PINK, GREY = "#0072b2", "#e69f00", "#009e73", "#d0402b", "#cc79a7", "#8a8f98"
STATUS_COLOURS = {
    "converged": GREEN,
    "early_stop": BLUE,
    "max_iter": ORANGE,
    "stalled": PINK,
    "diverged": RED,
    "failed": "#444444",
}
# Those of Okabe and Ito, which most colour-blind readers tell apart, come early. The built-in optimizers take
# the first in their order, and plug-ins share the rest.
PALETTE = (
    *(BLUE, ORANGE, GREEN, PINK, "#7b4fa3", RED, "#8c564b", "#333333", "#56b4e9", "#9a9a1f"),
    *("#1b2a8f", "#e6198c", "#17becf", "#4c8c1b", "#ff7043", "#8e1b4d", "#607d8b", "#a64dff"),
)
