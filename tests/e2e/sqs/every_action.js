// Calls each SQS action through the AWS SDK, which speaks JSON and checks body digests itself.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { QueueDoesNotExist, SQS } from "@aws-sdk/client-sqs";

const client = new SQS({ endpoint: process.argv[2], maxAttempts: 1 });
const called = new Set();
const call = (action, input) => {
  called.add(action);
  return client[action](input);
};

const dead = await call("createQueue", { QueueName: "dead", tags: { a: "1" } });
const deadUrl = { QueueUrl: dead.QueueUrl };
const SourceArn = (await call("getQueueAttributes", { ...deadUrl, AttributeNames: ["All"] })).Attributes.QueueArn;
const { QueueUrl } = await call("getQueueUrl", { QueueName: "jobs" });
assert.deepEqual((await call("listQueues", {})).QueueUrls, [dead.QueueUrl, QueueUrl]);

await call("tagQueue", { ...deadUrl, Tags: { b: "2", c: "3" } });
await call("untagQueue", { ...deadUrl, TagKeys: ["c"] });
assert.deepEqual((await call("listQueueTags", deadUrl)).Tags, { a: "1", b: "2" });
await call("addPermission", { QueueUrl, Label: "l", AWSAccountIds: ["123456789012"], Actions: ["*"] });
await call("removePermission", { QueueUrl, Label: "l" });

const RedrivePolicy = JSON.stringify({ deadLetterTargetArn: SourceArn, maxReceiveCount: 1 });
await call("setQueueAttributes", { QueueUrl, Attributes: { RedrivePolicy } });
assert.deepEqual((await call("listDeadLetterSourceQueues", deadUrl)).queueUrls, [QueueUrl]);

const MessageAttributes = { raw: { DataType: "Binary", BinaryValue: Uint8Array.of(0, 255, 7) } };
await call("sendMessage", { QueueUrl, MessageBody: "é😀\r\n", MessageAttributes });
const Entries = Array.from({ length: 9 }, (_, n) => ({ Id: `m${n}`, MessageBody: "x".repeat(1 + 37 * n) }));
assert.equal((await call("sendMessageBatch", { QueueUrl, Entries })).Successful.length, 9);

const { Messages } = await call("receiveMessage", { QueueUrl, MaxNumberOfMessages: 10, MessageAttributeNames: ["All"] });
assert.deepEqual(Messages[0].MessageAttributes, MessageAttributes);
const handles = Messages.map(({ ReceiptHandle }, n) => ({ Id: `m${n}`, ReceiptHandle, VisibilityTimeout: 0 }));
await call("deleteMessage", { QueueUrl, ...handles[0] });
assert.equal((await call("deleteMessageBatch", { QueueUrl, Entries: handles.slice(1, 3) })).Successful.length, 2);
await call("changeMessageVisibility", { QueueUrl, ...handles[3] });
await call("changeMessageVisibilityBatch", { QueueUrl, Entries: handles.slice(4) });
assert.equal((await call("receiveMessage", { QueueUrl })).Messages, undefined);

await call("startMessageMoveTask", { SourceArn });
let task;
do {
  await sleep(10);
  [task] = (await call("listMessageMoveTasks", { SourceArn })).Results;
} while (task.Status === "RUNNING");
assert.equal(task.ApproximateNumberOfMessagesMoved, 7);
const TaskHandle = btoa(JSON.stringify({ taskId: "none", sourceArn: SourceArn }));
await assert.rejects(call("cancelMessageMoveTask", { TaskHandle }), { name: "ResourceNotFoundException" });

await call("purgeQueue", { QueueUrl });
await call("deleteQueue", deadUrl);
await assert.rejects(call("purgeQueue", deadUrl), QueueDoesNotExist);
console.log(`${called.size} actions`);
