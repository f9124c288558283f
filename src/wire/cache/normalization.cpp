#include "wire/cache/normalization.h"

#include <algorithm>
#include <utility>

namespace stockade::wire {
namespace {

bool is_cookie_header(const base::Header& header) { return base::iequals(header.name, "cookie"); }

}  // namespace

// clang-format off
std::vector<std::string> get_tracking_parameters() {
  return {"utm_*", "gclid", "gclsrc", "dclid", "gbraid", "wbraid", "gad_source", "gad_campaignid", "srsltid",
          "_ga", "_gl", "fbclid", "igshid", "igsh", "msclkid", "twclid", "ttclid", "li_fat_id", "epik", "rdt_cid",
          "ScCid", "yclid", "mc_cid", "mc_eid", "_hsenc", "_hsmi", "__hstc", "__hssc", "__hsfp", "hsCtaTracking",
          "mkt_tok", "_kx", "mtm_*", "pk_campaign", "pk_kwd", "pk_source", "pk_medium"};
}

// Consent records are not listed, because servers read them to choose what a page includes.
std::vector<std::string> get_analytics_cookies() {
  return {
      // Analytics and advertising scripts set and read these in the browser.
      "_ga", "_ga_*", "_gid", "_gat", "_gat_*", "_gac_*", "_gcl_*", "__utma", "__utmb", "__utmc", "__utmt",
      "__utmv", "__utmz", "__gads", "__gpi", "__eoi", "_fbp", "_fbc", "_uetsid", "_uetvid", "_clck", "_clsk",
      "_ttp", "_tt_enable_cookie", "_pin_unauth", "_rdt_uuid", "_scid", "_ym_uid", "_ym_d", "_ym_isad", "_hjid",
      "_hjSession_*", "_hjSessionUser_*", "__hstc", "__hssc", "__hssrc", "hubspotutk", "_mkto_trk", "__kla_id",
      "_pk_id.*", "_pk_ses.*", "_pk_ref.*", "ajs_anonymous_id", "ajs_user_id", "mp_*_mixpanel", "ph_*_posthog",
      "AMCV_*", "AMCVS_*", "s_cc", "s_sq", "_dd_s", "__stripe_mid", "__stripe_sid",
      // A CDN or load balancer in front sets and reads these.
      "__cf_bm", "_cfuvid", "cf_clearance", "AWSALB", "AWSALBCORS",
      // Django sets this only on a page that embeds its token, which is therefore never shared.
      "csrftoken"};
}
// clang-format on

NamePatterns::NamePatterns(const std::vector<std::string>& patterns) {
  for (const std::string& text : patterns) {
    std::string_view suffix = text;
    const std::string_view prefix = base::take_until(suffix, '*');
    auto& bucket =
        prefix.size() < hashed_prefix_size ? short_prefix_patterns_ : buckets_[get_bucket_index(prefix)];
    bucket.emplace_back(std::string(prefix), std::string(suffix), text.contains('*'));
  }
}

size_t NamePatterns::get_bucket_index(std::string_view name) {
  size_t hash = 0;
  for (const char c : name.substr(0, hashed_prefix_size)) hash = hash * 37 + static_cast<unsigned char>(c);
  return hash % bucket_count;
}

bool NamePatterns::Pattern::matches(std::string_view name) const {
  if (!has_wildcard) return name == prefix;
  return name.size() >= prefix.size() + suffix.size() && name.starts_with(prefix) && name.ends_with(suffix);
}

bool NamePatterns::matches(std::string_view name) const {
  const auto matches_name = [name](const Pattern& pattern) { return pattern.matches(name); };
  return std::ranges::any_of(buckets_[get_bucket_index(name)], matches_name) ||
         std::ranges::any_of(short_prefix_patterns_, matches_name);
}

NormalizedRequest RequestNormalizer::normalize_request(const base::RequestHead& request,
                                                       bool keeps_query) const {
  NormalizedRequest normalized{request};
  if (std::ranges::any_of(request.headers, is_cookie_header)) normalize_cookies(normalized);
  if (!keeps_query) normalized.target = normalize_target(request.target);
  if (normalized.target.size() != request.target.size()) normalized.ignored = Ignored::query;
  return normalized;
}

std::string_view RequestNormalizer::normalize_target(std::string_view target) const {
  std::string_view query = target;
  const std::string_view path = base::take_until(query, '?');
  if (query.empty()) return target;
  thread_local std::string normalized;
  normalized.assign(path);
  bool has_ignored_parameter = false;
  while (!query.empty()) {
    const std::string_view parameter = base::take_until(query, '&');
    // Some frameworks take a semicolon for the start of another parameter.
    if (ignore_query_.matches(parameter.substr(0, parameter.find('='))) && !parameter.contains(';')) {
      has_ignored_parameter = true;
    } else {
      base::append(normalized, normalized.size() == path.size() ? '?' : '&', parameter);
    }
  }
  return has_ignored_parameter ? normalized : target;
}

void RequestNormalizer::normalize_cookies(NormalizedRequest& request) const {
  thread_local std::string kept_cookies;
  kept_cookies.clear();
  for (const base::Header& header : request.headers) {
    if (!is_cookie_header(header)) continue;
    for (std::string_view rest = header.value; !rest.empty();) {
      const std::string_view cookie = base::trim(base::take_until(rest, ';'));
      const std::string_view name = base::trim(cookie.substr(0, cookie.find('=')));
      request.has_bypass_cookie |= bypass_cookies_.matches(name);
      if (ignore_cookies_.matches(name)) {
        request.ignored = Ignored::cookies;
      } else if (!cookie.empty()) {
        base::append(kept_cookies, std::string_view(kept_cookies.empty() ? "" : "; "), cookie);
      }
    }
  }
  if (request.ignored == Ignored::nothing) return;

  thread_local std::vector<base::Header> headers;
  headers.clear();
  bool needs_cookie_header = !kept_cookies.empty();
  for (const base::Header& header : request.headers) {
    if (!is_cookie_header(header)) {
      headers.push_back(header);
    } else if (std::exchange(needs_cookie_header, false)) {
      headers.push_back({header.name, kept_cookies});
    }
  }
  request.headers = headers;
}

}  // namespace stockade::wire
