#include "base/json_writer.h"
#include "fuzz/targets.h"
#include "wire/sqs/md5.h"
#include "wire/sqs/request.h"

namespace stockade::fuzz {
namespace {

namespace sqs = wire::sqs;

// Asks for each member in every way that an action could, and gathers the texts.
void read_members(const base::JsonValue& object, std::vector<std::string_view>& texts) {
  std::optional<sqs::Fault> fault;
  const sqs::Fields fields(object, fault);
  for (const base::JsonValue& member : object.children) {
    if (const auto text = fields.text(member.key)) texts.push_back(*text);
    const int64_t number = fields.integer(member.key, 1, 10).value_or(1);
    base::invariant(number >= 1 && number <= 10, "an integer is within its range");
    fields.texts(member.key);
    fields.text_map(member.key);
    read_members(member, texts);
  }
}

void check_texts(std::span<const std::string_view> texts) {
  std::vector<sqs::Md5> digests(texts.size());
  sqs::md5_each(texts, digests);
  static base::JsonReader reader;
  for (size_t at = 0; at < texts.size(); ++at) {
    base::invariant(digests[at] == sqs::md5(texts[at]), "digests made together are those made alone");
    if (!base::is_utf8(texts[at])) continue;
    std::string json;
    base::append_json_string(json, texts[at]);
    const auto read_back = reader.read(json);
    base::invariant(read_back && read_back->text == texts[at], "a text survives being written as JSON");
  }
}

void read_sqs_request(base::Header header, std::string_view target, std::string_view body) {
  static sqs::RequestReader reader;
  const auto request = reader.read({"POST", target, {&header, 1}}, body);
  if (!request) return;
  std::vector<std::string_view> texts;
  read_members(request->parameters, texts);
  check_texts(std::span(texts).first(std::min<size_t>(texts.size(), 10)));
}

void run_sqs_json(std::string_view input) {
  read_sqs_request({"X-Amz-Target", "AmazonSQS.SendMessageBatch"}, "/", input);
}

// The first line is the query string, and the rest is the form.
void run_sqs_query(std::string_view input) {
  const std::string target = "/?" + std::string(base::take_until(input, '\n'));
  read_sqs_request({"Content-Type", "application/x-www-form-urlencoded"}, target, input);
}

std::vector<std::string> sqs_json_seeds() {
  return {
      R"({"QueueUrl":"http://x/0/q","MaxNumberOfMessages":10,"AttributeNames":["All"],"WaitTimeSeconds":-1.5e3})",
      R"({"Entries":[{"Id":"a","MessageBody":"\u00e9\n\ud83d\ude00","DelaySeconds":null},)"
      R"({"Id":"b","MessageBody":"a body that is long enough to need a second block of the digest"},)"
      R"({"Id":"c","MessageAttributes":{"k":{"DataType":"Binary","BinaryValue":"AAE="}}}]})",
      R"( {"QueueName":"q.fifo", "Attributes":{"FifoQueue":"true"}, "tags":{"a":false,"a":[[]]}} )",
  };
}

std::vector<std::string> sqs_query_seeds() {
  return {
      "Action=ReceiveMessage&AttributeName.1=All&AttributeName.2=Policy\nMaxNumberOfMessages=10",
      "\nAction=CreateQueue&QueueName=q&Attribute.2.Name=A&Attribute.2.Value=1&Tag.Key=k&Tag.Value=a+b%2B",
      "Version=2012-11-05\nAction=SendMessageBatch&SendMessageBatchRequestEntry.1.Id=a&"
      "SendMessageBatchRequestEntry.1.MessageBody=%C3%A9&SendMessageBatchRequestEntry.1.MessageAttribute.1."
      "Name=k&"
      "SendMessageBatchRequestEntry.1.MessageAttribute.1.Value.DataType=String",
  };
}

}  // namespace

const Target sqs_json{"sqs_json", run_sqs_json, sqs_json_seeds};
const Target sqs_query{"sqs_query", run_sqs_query, sqs_query_seeds};

}  // namespace stockade::fuzz
