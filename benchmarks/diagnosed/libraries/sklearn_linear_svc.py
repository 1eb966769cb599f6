# expect: code=hotspot
"""scikit-learn, `SVC`: its time grows at least quadratically, so use LinearSVC on many rows."""

from sklearn.datasets import make_classification
from sklearn.preprocessing import scale
from sklearn.svm import SVC, LinearSVC

from fix import either

rows, labels = make_classification(8000, random_state=0)
rows, model = scale(rows), either(SVC(kernel="linear"), LinearSVC())
model.fit(rows, labels)  # at fault
print(model.score(rows, labels))
