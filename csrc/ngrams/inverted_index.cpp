#include "ngrams/inverted_index.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "ngrams/radix_sort.hpp"

namespace pylsaspk::ngrams {
namespace {

// An occurrence of an n-gram, and the word after it.
struct Continuation {
  Id word;
  Occurrence occurrence;
};

// Sorts stably by word, so that occurrences stay in the order of their texts.
class Sorter {
 public:
  explicit Sorter(std::size_t words) : word_bits_(static_cast<int>(std::bit_width(words))) {}

  void operator()(std::span<Continuation> items) {
    if (items.size() < 2) return;
    if (scratch_.size() < items.size()) scratch_.resize(items.size());
    const std::span scratch(scratch_.data(), items.size());
    if (items.size() <= kMaxRankSortSize) return rank_sort(items, scratch);
    radix_sort(items, scratch, word_bits_, [](const Continuation& item) { return item.word; });
  }

 private:
  static constexpr std::size_t kMaxRankSortSize = 48;

  // A rank sort: quadratic, but it vectorizes and has no data-dependent branch.
  static void rank_sort(std::span<Continuation> items, std::span<Continuation> scratch) {
    constexpr std::size_t kBlock = 8;
    std::array<Id, kMaxRankSortSize + kBlock> words;
    const auto size = static_cast<std::uint32_t>(items.size());
    for (std::uint32_t k = 0; k < size; ++k) words[k] = (scratch[k] = items[k]).word;
    std::fill_n(&words[size], kBlock, kBreak);
    for (std::uint32_t k = 0; k < size; ++k) {
      std::uint32_t rank = 0;
      for (std::uint32_t other = 0; other < (size + kBlock - 1) / kBlock * kBlock; ++other) {
        rank += words[other] < words[k] + (other < k);
      }
      items[rank] = scratch[k];
    }
  }

  int word_bits_;
  std::vector<Continuation> scratch_;
};

struct TrieBuilder {
  const std::vector<Id>& tokens;
  std::size_t min_count;
  Sorter sort;
  int min_order;
  int max_order;
  Subtrees subtrees{};

  // Adds the node of the n-gram that ends in `word` and occurs at `group`, then its descendants.
  void build_subtrees(std::span<Continuation> group, Id word, int order) {
    subtrees.orders.push_back(static_cast<std::uint8_t>(order));
    subtrees.words.push_back(word);
    if (order >= min_order) add_column(group);
    if (order == max_order) return;

    std::size_t size = 0;
    for (Continuation item : group) {
      item.word = tokens[std::size_t{item.occurrence.position} + order];
      group[size] = item;
      size += item.word != kBreak;
    }
    sort(group.first(size));
    for (std::size_t start = 0, end = 0; start < size; start = end) {
      const Id next = group[start].word;
      while (end < size && group[end].word == next) ++end;
      if (end - start >= min_count)
        build_subtrees(group.subspan(start, end - start), next, order + 1);
    }
  }

  void add_column(std::span<const Continuation> group) {
    const std::size_t start = subtrees.texts.size();
    std::uint32_t previous = kNoId;
    for (const Continuation& item : group) {
      if (item.occurrence.text == previous) {
        ++subtrees.counts.back();
      } else {
        subtrees.texts.push_back(previous = item.occurrence.text);
        subtrees.counts.push_back(1);
      }
    }
    subtrees.lengths.push_back(static_cast<std::uint32_t>(subtrees.texts.size() - start));
  }
};

// The merged lexicon of all parts, its word counts, and each part's map to merged ids.
struct MergedLexicon {
  Lexicon lexicon;
  std::vector<std::size_t> counts;
  std::vector<std::vector<Id>> merged_ids;

  explicit MergedLexicon(const std::vector<Corpus*>& parts) {
    for (const Corpus* part : parts) {
      std::vector<Id>& ids = merged_ids.emplace_back();
      for (const std::string& word : part->lexicon.words()) ids.push_back(lexicon.intern(word));
      counts.resize(lexicon.words().size());
      for (const Id token : part->texts.values) {
        if (token != kBreak) ++counts[ids[token]];
      }
    }
  }

  std::vector<Id> list_frequent_words(std::size_t min_count) const {
    std::vector<Id> ids;
    for (Id id = 0; id < counts.size(); ++id) {
      if (counts[id] >= min_count) ids.push_back(id);
    }
    const std::vector<std::string>& words = lexicon.words();
    std::sort(ids.begin(), ids.end(), [&](Id a, Id b) { return words[a] < words[b]; });
    return ids;
  }
};

}  // namespace

InvertedIndex::InvertedIndex(const std::vector<Corpus*>& parts, std::size_t min_count)
    : min_count_(min_count) {
  std::size_t size = 0;
  for (const Corpus* part : parts) size += part->texts.values.size();
  if (size > kMaxTokens)
    throw std::length_error(
        "the texts have over 2^32 tokens; fit on fewer texts, then transform the rest");

  const MergedLexicon merged(parts);
  // A rare word cannot be part of a frequent n-gram, so it is replaced with kBreak.
  std::vector<Id> ranks(merged.counts.size(), kBreak);
  for (const Id id : merged.list_frequent_words(min_count)) {
    ranks[id] = static_cast<Id>(words_.size());
    words_.push_back(merged.lexicon.words()[id]);
    occurrences_.offsets.push_back(occurrences_.offsets.back() + merged.counts[id]);
  }

  tokens_.resize(size);
  occurrences_.values.resize(occurrences_.offsets.back());
  std::vector<std::int64_t> next = occurrences_.offsets;
  Occurrence occurrence{0, 0};
  for (std::size_t k = 0; k < parts.size(); ++k) {
    const Corpus part = std::exchange(*parts[k], {});
    for (std::size_t text = 0; text < part.texts.size(); ++text, ++occurrence.text) {
      for (const Id token : part.texts[text]) {
        const Id word = token == kBreak ? kBreak : ranks[merged.merged_ids[k][token]];
        if (word != kBreak) occurrences_.values[next[word]++] = occurrence;
        tokens_[occurrence.position++] = word;
      }
    }
  }
}

Subtrees InvertedIndex::build_subtrees(Id first, Id last, Orders orders) const {
  TrieBuilder builder{tokens_, min_count_, Sorter(words_.size()), orders.min_order,
                      orders.max_order};
  std::vector<Continuation> group;
  for (Id word = first; word < last; ++word) {
    builder.min_order = orders.get_min_order(words_.at(word));
    const std::span occurrences = occurrences_[word];
    group.resize(occurrences.size());
    for (std::size_t k = 0; k < group.size(); ++k) group[k].occurrence = occurrences[k];
    builder.build_subtrees(group, word, 1);
  }
  return std::move(builder.subtrees);
}

}  // namespace pylsaspk::ngrams
