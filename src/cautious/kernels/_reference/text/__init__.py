"""The text models: TextClassifier and TextTagger.

A text is split into tokens (tokens.py), which give counts of hashed terms (terms.py, records.py).
These are weighted and multiplied with the model's table (term_table.py, lists.py). The sums, and
those of any embedding (examples.py), become probabilities of classes (blend.py, calibration.py) or
of tags (tags.py). scoring.py takes a document through those steps, and asks whether it was met
before (duplicates.py). learning.py adds the loop that decides, asks (budget.py) and learns, and
classification.py and tagging.py complete it.

The compiled backend must agree with this code, so sums are taken in the order of the C loops.
"""
