from . import checks


@checks("specs.Operation")
def _(result, workload, spec, operation):
    assert result if operation == "is_in" else workload.spec.is_in(result)
    if spec == "categorical" and operation != "is_in":
        assert any(workload.call() for _ in range(40))
    if operation == "project" and spec == "bounded":
        assert (result == 1).all()
    if operation == "encode" and spec == "one_hot":
        assert result.nonzero().item() == 3


@checks("specs.Draw")
def _(result, workload, spec):
    value, belongs = result
    assert belongs and len(value.unbind(0)) == 16
    if spec.startswith("masked"):
        assert (value.nonzero()[:, 1] if spec == "masked_one_hot" else value).max() == 1
