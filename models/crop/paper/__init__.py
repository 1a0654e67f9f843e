"""SWD as its paper describes it, for `train --variant paper` and for comparison."""
