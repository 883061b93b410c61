from langgraph.checkpoint.conformance import checkpointer_test, validate


async def test_all_eight_groups_are_detected_and_pass(saver):
    @checkpointer_test(name="SwarmSaver")
    async def factory():
        yield saver

    results = (await validate(factory)).results

    assert {name: result.failures for name, result in results.items() if result.failures} == {}
    assert len(results) == 8
    assert all(result.detected and result.passed for result in results.values())
