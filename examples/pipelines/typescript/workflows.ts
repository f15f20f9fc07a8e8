import { ApplicationFailure, executeChild, workflowInfo } from '@temporalio/workflow';

type Result = { id: string; spaceId: string; delivered: boolean; summary: string; output?: { verdict: string } };

async function dispatch(request: object): Promise<Result> {
  const args = [{ ...request, pipelineRunId: workflowInfo().workflowId, budgetCents: 500 }];
  const result: Result = await executeChild('Dispatch', { taskQueue: 'dispatch', args, parentClosePolicy: 'REQUEST_CANCEL' });
  if (!result.delivered) {
    throw ApplicationFailure.nonRetryable(`run ${result.id} did not deliver: ${result.summary}`);
  }
  return result;
}

export async function fixAndReview(repo: string, task: string): Promise<string> {
  const fix = await dispatch({ repos: [repo], prompt: task });
  const review = await dispatch({
    space: fix.spaceId,
    mode: 'review',
    prompt: 'Review the change in this worktree.',
    outputSchema: { type: 'object', properties: { verdict: { type: 'string' } }, required: ['verdict'] },
  });
  return `${fix.id}: ${review.output?.verdict}`;
}
