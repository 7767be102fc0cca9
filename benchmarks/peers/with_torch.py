"""PyTorch on tensors in memory, with no data loader, and the fused optimiser."""

import os
from functools import partial
from itertools import pairwise

import torch
from torch import nn

from benchmarks.network_cases import MOMENTUM
from benchmarks.peers import layer_sizes, targets_of

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "silu": nn.SiLU}


def build(case, sizes):
    layers = []
    for inputs, units in pairwise(sizes[:-1]):
        linear = nn.Linear(inputs, units)
        nn.init.kaiming_uniform_(linear.weight, nonlinearity="relu")
        nn.init.zeros_(linear.bias)
        layers += [linear, ACTIVATIONS[case.activation](), *([nn.Dropout(case.dropout)] if case.dropout else [])]
    output = nn.Linear(*sizes[-2:])
    nn.init.xavier_uniform_(output.weight)
    nn.init.zeros_(output.bias)
    return nn.Sequential(*layers, output)


def optimizer_for(case, network):
    if case.optimizer == "adam":
        return torch.optim.Adam(network.parameters(), case.rate, eps=1e-7, fused=True)
    return torch.optim.SGD(network.parameters(), case.rate, MOMENTUM, nesterov=case.optimizer == "nesterov", fused=True)


def variants(case, data):
    sizes = layer_sizes(case, data[0], data[2])
    X, X_validation = map(torch.from_numpy, data[:2])
    y, y_validation = (torch.from_numpy(targets_of(targets)) for targets in data[2:])
    loss, decide = nn.CrossEntropyLoss(), lambda logits: logits.argmax(dim=1)
    if sizes[-1] == 1:
        y, y_validation = y.float()[:, None], y_validation.float()[:, None]
        loss, decide = nn.MSELoss() if case.is_regression else nn.BCEWithLogitsLoss(), lambda logits: logits > 0

    def train(threads, epochs):
        torch.set_num_threads(threads)
        torch.manual_seed(0)
        network, history = build(case, sizes), []
        optimizer = optimizer_for(case, network)
        for _ in range(epochs):
            network.train()
            order = torch.randperm(len(X))
            for inputs, targets in zip(X[order].split(case.batch), y[order].split(case.batch), strict=True):
                optimizer.zero_grad()
                loss(network(inputs), targets).backward()
                optimizer.step()
            with torch.inference_mode():
                logits = network.eval()(X_validation)
                accuracy = None if case.is_regression else (decide(logits) == y_validation).float().mean()
                history.append((loss(logits, y_validation), accuracy))
        return float(history[-1][0])

    return {"one thread": partial(train, 1), "all threads": partial(train, os.cpu_count())}
