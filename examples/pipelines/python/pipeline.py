import asyncio
import os
import sys
import uuid

from temporalio import workflow
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker


async def dispatch(request: dict) -> dict:
    request = {**request, "pipelineRunId": workflow.info().workflow_id, "budgetCents": 500}
    result = await workflow.execute_child_workflow(
        "Dispatch", request, task_queue="dispatch", parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL
    )
    if not result["delivered"]:
        raise ApplicationError(f"run {result['id']} did not deliver: {result['summary']}")
    return result


@workflow.defn
class FixAndReview:
    @workflow.run
    async def run(self, repo: str, task: str) -> str:
        fix = await dispatch({"repos": [repo], "prompt": task})
        review = await dispatch({
            "space": fix["spaceId"],
            "mode": "review",
            "prompt": "Review the change in this worktree.",
            "outputSchema": {"type": "object", "properties": {"verdict": {"type": "string"}}, "required": ["verdict"]},
        })
        return f"{fix['id']}: {review['output']['verdict']}"


async def main(repo: str, task: str) -> None:
    client = await Client.connect(**ClientConfig.load_client_connect_config())
    name = f"fix-{uuid.uuid4()}"
    async with Worker(client, task_queue="python-example", workflows=[FixAndReview]):
        print(await client.execute_workflow(FixAndReview.run, args=[repo, task], id=name, task_queue="python-example"))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: pipeline.py REPO TASK")
    asyncio.run(main(os.path.abspath(sys.argv[1]), sys.argv[2]))
