import { randomUUID } from 'node:crypto';
import { resolve } from 'node:path';
import { Client } from '@temporalio/client';
import { loadClientConnectConfig } from '@temporalio/envconfig';
import { NativeConnection, Worker } from '@temporalio/worker';
import { fixAndReview } from './workflows';

async function main(repo?: string, task?: string): Promise<void> {
  if (!repo || !task) throw new Error('usage: main.ts REPO TASK');
  const { connectionOptions, namespace } = loadClientConnectConfig();
  const connection = await NativeConnection.connect(connectionOptions);
  const taskQueue = 'typescript-example';
  const worker = await Worker.create({ connection, namespace, taskQueue, workflowsPath: require.resolve('./workflows') });
  const { workflow } = new Client({ connection, namespace });
  const workflowId = `fix-${randomUUID()}`;
  console.log(await worker.runUntil(workflow.execute(fixAndReview, { workflowId, taskQueue, args: [resolve(repo), task] })));
  await connection.close();
}

main(...process.argv.slice(2)).catch((error) => {
  console.error(error);
  process.exit(1);
});
