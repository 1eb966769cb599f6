# expect: code=hotspot
"""scikit-learn, "Computational performance": predicting in bulk is far faster."""

from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

from fix import either

rows, labels = make_classification(1500, random_state=0)
forest = RandomForestClassifier(30, random_state=0).fit(rows, labels)
for batch in either(rows[:, None], [rows]):
    forest.predict(batch)  # at fault
