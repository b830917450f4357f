#include "ngrams/keys.hpp"

#include <algorithm>

#include "ngrams/index.hpp"

namespace pylsaspk::ngrams {
namespace {

class KeyGenerator {
 public:
  KeyGenerator(const Lexicon& lexicon, Orders orders) : max_order_(orders.max_order) {
    for (const std::string& word : lexicon.words()) {
      words_.push_back({hash_word(word), orders.get_min_order(word)});
    }
  }

  // Calls visit(key, word ids) for every n-gram. `lines` must end with kBreak.
  template <class Visit>
  void scan(std::span<const Id> lines, Visit visit) const {
    for (const Id& first : lines) {
      const Id* const ids = &first;
      std::uint64_t hash = 0;
      for (int order = 1; order <= max_order_ && ids[order - 1] != kBreak; ++order) {
        hash = mix(hash * kGoldenRatio + words_[ids[order - 1]].hash);
        if (order >= words_[first].min_order) {
          visit((hash & ~kOrderBits) | static_cast<Key>(order), std::span(ids, ids + order));
        }
      }
    }
  }

 private:
  struct Word {
    std::uint64_t hash;
    int min_order;
  };
  std::vector<Word> words_;
  int max_order_;
};

}  // namespace

Rows<Key> list_keys(const Corpus& corpus, Orders orders) {
  const KeyGenerator generator(corpus.lexicon, orders);
  Rows<Key> keys;
  keys.values.reserve(corpus.texts.values.size() * (orders.max_order - orders.min_order + 1));
  for (std::size_t text = 0; text < corpus.texts.size(); ++text) {
    generator.scan(corpus.texts[text], [&](Key key, auto) { keys.values.push_back(key); });
    keys.end_row();
  }
  return keys;
}

std::map<Key, std::string> decode_keys(const Corpus& corpus, Orders orders) {
  std::map<Key, std::string> strings;
  KeyGenerator(corpus.lexicon, orders)
      .scan(corpus.texts.values, [&](Key key, std::span<const Id> ids) {
        const auto [entry, is_new] = strings.try_emplace(key, corpus.lexicon.words()[ids[0]]);
        if (!is_new) return;
        for (const Id id : ids.subspan(1))
          entry->second.append(" ").append(corpus.lexicon.words()[id]);
      });
  return strings;
}

void locate(std::span<const Key> keys, std::span<const Key> vocabulary, std::int64_t* indices) {
  std::fill_n(indices, keys.size(), -1);
  constexpr std::size_t kEntriesPerSearch =
      32;  // Indexing this many entries costs one binary search.
  if (keys.size() * kEntriesPerSearch > vocabulary.size()) {
    const KeyIndex index(vocabulary, keys.size());
    return index.find(keys, [&](std::size_t k, std::size_t index) { indices[k] = index; });
  }
  for (std::size_t k = 0; k < keys.size(); ++k) {
    const auto entry = std::ranges::lower_bound(vocabulary, keys[k]);
    if (entry != vocabulary.end() && *entry == keys[k]) indices[k] = entry - vocabulary.begin();
  }
}

}  // namespace pylsaspk::ngrams
