#include <gtest/gtest.h>
#include <openssl/evp.h>

#include "base/random.h"
#include "wire/sigv4.h"
#include "wire/sqs/md5.h"
#include "wire/sqs/request.h"

namespace stockade::wire::sqs {
namespace {

TEST(Md5, AgreesWithOpenSslOnBatchesOfEveryShape) {
  base::Random random(1);
  for (int round = 0; round < 500; ++round) {
    std::vector<std::string> texts(random.below(30));
    for (std::string& text : texts) {
      text.resize(random.below(random.below(4) == 0 ? 2000 : 200));
      for (char& c : text) c = static_cast<char>(random.next());
    }
    std::vector<Md5> digests(texts.size());
    md5_each(std::vector<std::string_view>(texts.begin(), texts.end()), digests);
    for (size_t i = 0; i < texts.size(); ++i) {
      Md5 expected{};
      EVP_Digest(texts[i].data(), texts[i].size(), reinterpret_cast<unsigned char*>(expected.data()), nullptr,
                 EVP_md5(), nullptr);
      ASSERT_EQ(digests[i], expected) << "round " << round << ", " << texts[i].size() << " bytes";
    }
  }
}

TEST(QueryRequest, TakesTheShapeOfTheJsonProtocol) {
  RequestReader reader;
  const auto request =
      reader.read({"POST", "/?Action=SendMessageBatch"},
                  "SendMessageBatchRequestEntry.10.Id=last&SendMessageBatchRequestEntry.2.Id=a+%26%C3%A9"
                  "&SendMessageBatchRequestEntry.2.MessageAttribute.1.Value.DataType=String"
                  "&SendMessageBatchRequestEntry.2.MessageAttribute.1.Name=colour"
                  "&Attribute.Name=Policy&Attribute.Value=p&AttributeName=All");
  ASSERT_TRUE(request);
  EXPECT_EQ(request->action, "SendMessageBatch");
  const auto& entries = request->parameters["Entries"].children;
  ASSERT_EQ(entries.size(), 2);
  EXPECT_EQ(entries[0]["Id"].text, "a &é");
  EXPECT_EQ(entries[0]["MessageAttributes"]["colour"]["DataType"].text, "String");
  EXPECT_EQ(request->parameters["Attributes"]["Policy"].text, "p");
  EXPECT_EQ(request->parameters["AttributeNames"].children.at(0).text, "All");
}

TEST(QueryRequest, RefusesBrokenEscapesAndEndlessParameters) {
  RequestReader reader;
  for (const char* form : {"a=%", "a=%4", "a=%zz", "a=%-1"})
    EXPECT_FALSE(reader.read({"POST", "/"}, form)) << form;
  EXPECT_FALSE(reader.read({"POST", "/"}, std::string(100'000, '&')));
}

class SignedRequest : public testing::Test {
 protected:
  SignedRequest() {
    lines_ = sign_request({"POST", "/a%20b?z=1&a=2", headers_}, "body", {"key", "secret", "token"},
                          {"eu-west-1"}, signed_at);
    for (std::string_view rest = lines_; !rest.empty();) {
      std::string_view line = base::take_until(rest, '\n');
      const std::string_view name = base::take_until(line, ':');
      headers_.push_back({name, base::trim(line)});
    }
  }

  bool verifies(std::string_view target, std::string_view body, std::string_view secret,
                std::chrono::minutes later) {
    const base::RequestHead head{"POST", target, headers_};
    return verify_signature(read_signature(head).value(), head, body, secret, signed_at + later).has_value();
  }

  static constexpr base::WallTime signed_at{1'700'000'000s};
  std::vector<base::Header> headers_{{"Host", "queue:9324"}, {"X-Amz-Target", "AmazonSQS.SendMessage"}};
  std::string lines_;
};

TEST_F(SignedRequest, VerifiesOnlyUnchangedAndWithinFifteenMinutes) {
  EXPECT_TRUE(verifies("/a%20b?a=2&z=1", "body", "secret", 15min));
  EXPECT_FALSE(verifies("/a%20b?a=2&z=1", "body", "secret", 16min));
  EXPECT_FALSE(verifies("/a%20b?a=2&z=1", "body", "secret", -16min));
  EXPECT_FALSE(verifies("/a%20b?a=2&z=1", "body", "other", 0min));
  EXPECT_FALSE(verifies("/a%20b?a=2&z=1", "other", "secret", 0min));
  EXPECT_FALSE(verifies("/a%20b?a=3&z=1", "body", "secret", 0min));
  headers_[1].value = "AmazonSQS.PurgeQueue";
  EXPECT_FALSE(verifies("/a%20b?a=2&z=1", "body", "secret", 0min));
}

}  // namespace
}  // namespace stockade::wire::sqs
