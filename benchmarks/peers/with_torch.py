"""PyTorch on tensors in memory, with no data loader, and the fused optimiser."""

import os
from functools import partial
from itertools import pairwise

import torch
from torch import nn

from benchmarks.network_cases import DROPOUT, MOMENTUM, RATE
from benchmarks.peers import labels_of, layer_sizes


def build(sizes):
    layers = []
    for inputs, units in pairwise(sizes):
        layers += [nn.Linear(inputs, units), nn.ReLU(), nn.Dropout(DROPOUT)]
        nn.init.kaiming_uniform_(layers[-3].weight, nonlinearity="relu")
        nn.init.zeros_(layers[-3].bias)
    nn.init.xavier_uniform_(layers[-3].weight)
    return nn.Sequential(*layers[:-2])


def variants(case, data):
    sizes = layer_sizes(case, data[0], data[2])
    X, X_validation = map(torch.from_numpy, data[:2])
    y, y_validation = (torch.from_numpy(labels_of(labels)) for labels in data[2:])
    loss, decide = nn.CrossEntropyLoss(), lambda logits: logits.argmax(dim=1)
    if sizes[-1] == 1:
        y, y_validation = y.float()[:, None], y_validation.float()[:, None]
        loss, decide = nn.BCEWithLogitsLoss(), lambda logits: logits > 0

    def train(threads, epochs):
        torch.set_num_threads(threads)
        torch.manual_seed(0)
        network, history = build(sizes), []
        optimizer = torch.optim.SGD(network.parameters(), RATE, MOMENTUM, fused=True)
        for _ in range(epochs):
            network.train()
            order = torch.randperm(len(X))
            for inputs, targets in zip(X[order].split(case.batch), y[order].split(case.batch), strict=True):
                optimizer.zero_grad()
                loss(network(inputs), targets).backward()
                optimizer.step()
            with torch.inference_mode():
                logits = network.eval()(X_validation)
                history.append((loss(logits, y_validation), (decide(logits) == y_validation).float().mean()))
        return float(history[-1][0])

    return {"one thread": partial(train, 1), "all threads": partial(train, os.cpu_count())}
