"""The Richards activation as its paper describes it, for `train --variant paper`."""
