"""Which shortcut serves each candidate of a polynomial search."""

from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.encoder import EncoderConfig
from foldwise.errors import FoldwiseError
from foldwise.models.jobs import FitRequest, Job, LazyFolds, LeaveOneOut
from foldwise.models.linear.grid import Grid, Refusal
from foldwise.models.linear.polynomial.fit import check_size
from foldwise.models.linear.polynomial.folds import PolynomialFolds, split_by_width
from foldwise.models.linear.polynomial.leave_one_out import WideLeverages, leave_one_out_jobs
from foldwise.models.linear.terms import terms_of

_MOST_FOLDS = 20
# The Gram matrices that one job may hold, and the multiplications that are worth a job of their own.
_SHARED_CELLS = 2**24
_JOB_WORK = 2**26
# A job holds its folds, so it takes few of those that are too large to be held all at once.
_HELD_ROWS = 2**16


def polynomial_jobs(
    grid: Grid, recipe: EncoderConfig, request: FitRequest, dataset: Dataset, n_jobs: int | None
) -> list[Job]:
    encoder, jobs = dataset.encoder(recipe, dataset.rows, n_jobs), list[Job]()
    inputs, indicators = encoder.dense_width, encoder.sparse_width
    rows = len(request.folds[0].train)
    for degree in grid.degrees:
        try:
            check_size(inputs, indicators, degree, rows)
        except FoldwiseError as error:
            refused, grid = grid.without(degree)
            jobs.append(Refusal(refused.candidates, error))
    wide, narrow = split_by_width(grid, inputs, indicators, rows)
    # Which levels are pooled, and what fills a gap, differ from fold to fold.
    pools = recipe.max_levels is not None and any(len(c.levels) >= recipe.max_levels for c in dataset.schema.categories)
    has_gaps = not dataset.features.is_complete

    if isinstance(request.folds, LeaveOneOut) and not pools:
        # A gap's own mark makes up for any filling, until the filling is multiplied by another input.
        narrow, direct = narrow.split(lambda degree, alpha: has_gaps and alpha == 0 and min(degree, inputs) > 1)
        wide, penalised = wide.split(lambda _, alpha: alpha == 0)
        jobs += leave_one_out_jobs(direct, recipe, request, dataset, n_jobs) if direct else []
        jobs += [WideLeverages(penalised.at(degree), recipe, request) for degree in penalised.degrees]

    for part in filter(None, (narrow, wide)):
        width = terms_of(inputs, part.degrees[-1]).count(part.degrees[-1]) + indicators
        reading, solving = rows * width * min(width, rows), 8 * len(part.alphas) * min(width, rows) ** 3
        # Sharing saves the reading, but keeps the folds' solving on one thread.
        may_share = part is narrow and not (pools or has_gaps) and solving < max(reading, _JOB_WORK)
        size = min(max(_SHARED_CELLS // width**2 if may_share else _JOB_WORK // (reading + solving), 1), _MOST_FOLDS)
        if isinstance(request.folds, LazyFolds):
            size = min(size, 1 + _HELD_ROWS // rows)
        folds = range(len(request.folds))
        jobs += [PolynomialFolds(part, recipe, request, folds[i : i + size], may_share, n_jobs) for i in folds[::size]]
    return jobs
