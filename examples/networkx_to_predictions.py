"""From NetworkX graphs to predictions: was a graph grown by preferential attachment, or wired at random?"""

import networkx as nx

from gin_jax import GINClassifier

graphs, labels = [], []
for seed in range(100):
    grown = nx.barabasi_albert_graph(30, 2, seed=seed)
    graphs += [grown, nx.gnm_random_graph(30, grown.number_of_edges(), seed=seed)]
    labels += ["grown", "random"]

classifier = GINClassifier(rounds=2, epochs=5).fit(graphs[:160], labels[:160])
print(classifier.predict(graphs[160:164]))
print(f"test accuracy {classifier.score(graphs[160:], labels[160:]):.2f}")
