import numpy as np

import tensorglass as tg


def test_the_example_names_its_strokes_wherever_they_lie():
    images = np.concatenate([tg.examples.stroke_images(seed) for seed in range(20)])
    probabilities = tg.interpret(tg.examples.stroke_classifier(), images)
    assert probabilities.argmax(axis=1).tolist() == [*range(len(tg.examples.STROKES))] * 20
