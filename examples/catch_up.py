"""
The catch-up phenomenon in a text
=================================

A Markov chain of order 2 has 256 times the parameters of one of order 1, so it starts badly.
Long after it has begun to predict better, the Bayesian average still holds that start against it;
the switch distribution changes over at once. Name a file, such as a novel from Project Gutenberg:
``python examples/catch_up.py novel.txt``. Without one, the text is Python's language reference.
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import matplotlib.pyplot as plt
import numpy as np

from skwbic import BayesMarkovChain, SwitchSelector
from skwbic.plot import CatchUpDisplay

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", type=Path, help="read as bytes, whatever its encoding")
file = parser.parse_args().file
try:
    text = file.read_bytes() if file else " ".join("".join(topics.values()).split()).encode()
except OSError as error:
    parser.error(str(error))
if not text:
    parser.error(f"{file} is empty.")

chain = BayesMarkovChain(n_symbols=256, concentration=1)
search = SwitchSelector(chain, {"order": [1, 2]}, model_prior=[1, 1]).fit(text)
print(search.summary())

deficit = search.model_log_loss_[:, 1] - search.model_log_loss_[:, 0]
turn, overtaken = deficit.argmax() + 1, np.flatnonzero(deficit >= 0)[-1] + 1
print(f"\nOf {len(text):,} bytes:")
if overtaken < len(text):
    share = search.weights_path_[turn - 1 : overtaken, 1].mean()
    print(f"  order 2 predicts better from about byte {turn:,};")
    print(f"  the Bayesian average prefers it for good only after byte {overtaken:,};")
    print(f"  in between, the switch gives it {share:.0%} of the weight;")
else:
    print("  order 2 has not made up for its start by the end;")
saved = (search.bayes_log_loss_[-1] - search.switch_log_loss_[-1]) / np.log(2)
print(f"  switching {'saves' if saved > 0 else 'costs'} {abs(saved):,.1f} bits.")

CatchUpDisplay.from_estimator(search).ax_.set_xlabel("Bytes read")
plt.show()
