#include "ngrams/utterances.hpp"

#include <algorithm>
#include <set>

namespace pylsaspk::ngrams {
namespace {

// Shorter utterances often recur verbatim by chance, so they are not hashed.
constexpr std::size_t kMinLongUtteranceWords = 6;
constexpr std::size_t kMaxRepeatWords = 2;

// Appending a word updates an n-gram's hash h to h * factor + term.
struct Word {
  std::uint64_t factor = 1;
  std::uint64_t term = 0;
  Kind kind = Kind::kContinuous;
};

// A polynomial hash of the bytes, so an n-gram hashes like the concatenation of its words.
Word hash_letters(std::string_view text) {
  Word word;
  for (const unsigned char byte : text) {
    if (byte == '\'' || byte == '-') continue;
    word.factor *= kGoldenRatio;
    word.term = word.term * kGoldenRatio + byte;
  }
  return word;
}

struct Token {
  Id id;
  std::uint32_t utterance_hash;
  Kind kind;

  bool is_disfluent() const { return kind != Kind::kContinuous; }
};

class Scanner {
 public:
  Scanner(const Lexicon& lexicon, const UtteranceOptions& options)
      : lexicon_(lexicon), options_(options), start_(lexicon.words().size()), end_(start_ + 1) {
    for (Id id = 0; id <= end_; ++id) {
      const std::string_view word = get_word(id);
      words_.push_back(options.hashes_letters ? hash_letters(word)
                                              : Word{kGoldenRatio, hash_word(word)});
    }
    assign_kind(options.hesitations, Kind::kHesitation);
    assign_kind(options.backchannels, Kind::kBackchannel);
  }

  std::string_view get_word(Id id) const {
    return id == start_ ? kStartToken : id == end_ ? kEndToken : lexicon_.words()[id];
  }

  // Calls visit(key, tokens) for every n-gram of `text`.
  template <class Visit>
  void scan(std::span<const Id> text, Visit visit) {
    utterance_hashes_.clear();
    all_tokens_.clear();
    fluent_tokens_.clear();
    for (auto first = text.begin(); first != text.end();) {
      const auto last = std::find(first, text.end(), kBreak);
      // A kGap token between two lines belongs to neither.
      if (first != text.begin() && get_word(*first) == kGap)
        fluent_tokens_.push_back({*first++, 0, Kind::kContinuous});
      load_utterance({first, last});
      all_tokens_.insert(all_tokens_.end(), line_.begin() + 1, line_.end() - 1);
      scan_boundaries<true>(visit);
      std::erase_if(line_, [](Token token) { return token.is_disfluent(); });
      fluent_tokens_.insert(fluent_tokens_.end(), line_.begin() + 1, line_.end() - 1);
      scan_boundaries<false>(visit);
      first = last + 1;
    }
    if (all_tokens_.size() > fluent_tokens_.size()) scan_continuous<true>(all_tokens_, visit);
    scan_continuous<false>(fluent_tokens_, visit);
  }

  // The hashes of the long utterances in the text that was scanned last.
  const std::set<std::uint32_t>& utterance_hashes() const { return utterance_hashes_; }

 private:
  void assign_kind(const std::vector<std::string>& strings, Kind kind) {
    std::vector<std::uint64_t> terms;
    for (const std::string& text : strings) terms.push_back(hash_letters(text).term);
    std::ranges::sort(terms);
    for (Word& word : words_) {
      if (std::ranges::binary_search(terms, word.term)) word.kind = kind;
    }
  }

  // Loads the utterance into `line_`, between <s> and </s>.
  void load_utterance(std::span<const Id> ids) {
    std::uint64_t hash = 0;
    for (const Id id : ids) hash = extend_hash(hash, id);
    const auto utterance_hash =
        static_cast<std::uint32_t>(ids.size() < kMinLongUtteranceWords ? 0 : mix(hash));
    if (utterance_hash != 0) utterance_hashes_.insert(utterance_hash);
    line_.assign(1, {start_, utterance_hash, Kind::kContinuous});
    for (const Id id : ids) line_.push_back({id, utterance_hash, words_[id].kind});
    if (!options_.hesitations.empty()) mark_repeats();
    line_.push_back({end_, utterance_hash, Kind::kContinuous});
  }

  // Marks the first copy of each immediate repetition as disfluent, skipping disfluent words.
  void mark_repeats() {
    fluent_prefix_.clear();
    const auto is_same_word = [&](Token* a, Token* b) {
      return words_[a->id].term == words_[b->id].term;
    };
    for (Token& token : line_) {
      if (token.is_disfluent()) continue;
      fluent_prefix_.push_back(&token);
      for (std::size_t size = 1; size <= kMaxRepeatWords && 2 * size <= fluent_prefix_.size();
           ++size) {
        const auto second = fluent_prefix_.end() - size, first = second - size;
        if (!std::equal(first, second, second, is_same_word)) continue;
        std::for_each(first, second, [](Token* repeated) { repeated->kind = Kind::kRepeat; });
        fluent_prefix_.erase(first, second);
        break;
      }
    }
  }

  std::uint64_t extend_hash(std::uint64_t hash, Id id) const {
    hash = hash * words_[id].factor + words_[id].term;
    return options_.hashes_letters ? hash : mix(hash);
  }

  // Visits the disfluent or the fluent prefixes of `tokens` that have at least `min_order` tokens.
  template <bool kDisfluent, class Visit>
  void scan_prefixes(std::span<const Token> tokens, std::size_t min_order, Kind kind,
                     Visit& visit) const {
    const std::size_t max_order = std::min<std::size_t>(options_.orders.max_order, tokens.size());
    std::uint64_t hash = 0;
    Kind last = Kind::kContinuous;
    for (std::size_t order = 1; order <= max_order; ++order) {
      hash = extend_hash(hash, tokens[order - 1].id);
      last = std::max(last, tokens[order - 1].kind);
      if (order < min_order || (last != Kind::kContinuous) != kDisfluent) continue;
      const Key low_bits = static_cast<Key>(kDisfluent ? last : kind);
      const Key key = options_.hashes_letters
                          ? ((mix(hash) + low_bits * kGoldenRatio) & ~kOrderBits) | low_bits
                          : (hash & ~kOrderBits) | (low_bits ? order : 0);
      visit(key, tokens.first(order));
    }
  }

  template <bool kDisfluent, class Visit>
  void scan_continuous(std::span<const Token> tokens, Visit& visit) const {
    for (; !tokens.empty(); tokens = tokens.subspan(1)) {
      scan_prefixes<kDisfluent>(tokens, options_.orders.min_order, Kind::kContinuous, visit);
    }
  }

  template <bool kDisfluent, class Visit>
  void scan_boundaries(Visit& visit) const {
    if (!options_.orders.boundaries || line_.size() == 2) return;
    const std::span line(line_);
    const std::size_t min_order = std::max(options_.orders.min_order, 2);
    const std::size_t max_order = std::min<std::size_t>(options_.orders.max_order, line.size() - 1);
    scan_prefixes<kDisfluent>(line, min_order, Kind::kBoundary, visit);
    for (std::size_t order = min_order; order <= max_order; ++order) {
      scan_prefixes<kDisfluent>(line.last(order), order, Kind::kBoundary, visit);
    }
  }

  const Lexicon& lexicon_;
  const UtteranceOptions& options_;
  const Id start_, end_;
  std::vector<Word> words_;
  std::vector<Token> line_, all_tokens_, fluent_tokens_;
  std::vector<Token*> fluent_prefix_;
  std::set<std::uint32_t> utterance_hashes_;
};

struct Entry {
  Key key = 0;
  std::int32_t count = 0;
  std::uint32_t utterance_hash = 0;
};

// Appends the distinct keys of a text's `occurrences` as a row. They are in hash table order, so a
// model file does not reveal the word order of the text.
void add_row(std::span<const Entry> occurrences, std::vector<Entry>& table, UtteranceCounts& rows) {
  const int bits = static_cast<int>(std::bit_width(occurrences.size() * 3 / 2 + 1));
  const std::size_t mask = (std::size_t{1} << bits) - 1;
  table.assign(mask + 1, {});
  for (const Entry& occurrence : occurrences) {
    std::size_t index = occurrence.key >> (64 - bits);
    while (table[index].count != 0 && table[index].key != occurrence.key)
      index = (index + 1) & mask;
    table[index] = {occurrence.key, table[index].count + 1,
                    std::max(table[index].utterance_hash, occurrence.utterance_hash)};
  }
  Entry* last = table.data();
  for (const Entry entry : table) {
    *last = entry;
    last += entry.count != 0;
  }
  for (const Entry& entry : std::span(table.data(), last)) {
    rows.keys.values.push_back(entry.key);
    rows.counts.push_back(entry.count);
    rows.utterance_hashes.push_back(entry.utterance_hash);
  }
  rows.keys.end_row();
}

}  // namespace

UtteranceCounts count_utterances(const Corpus& corpus, const UtteranceOptions& options) {
  Scanner scanner(corpus.lexicon, options);
  UtteranceCounts rows;
  std::vector<Entry> occurrences, table;
  for (std::size_t text = 0; text < corpus.texts.size(); ++text) {
    occurrences.clear();
    scanner.scan(corpus.texts[text], [&](Key key, std::span<const Token> tokens) {
      occurrences.push_back({key, 1, tokens[0].utterance_hash});
    });
    add_row(occurrences, table, rows);
    std::ranges::copy(scanner.utterance_hashes(), std::back_inserter(rows.long_utterances.values));
    rows.long_utterances.end_row();
  }
  return rows;
}

std::map<Key, std::string> decode_utterance_keys(const Corpus& corpus,
                                                 const UtteranceOptions& options) {
  Scanner scanner(corpus.lexicon, options);
  std::map<Key, std::string> strings;
  scanner.scan(corpus.texts.values, [&](Key key, std::span<const Token> tokens) {
    const auto [entry, is_new] = strings.try_emplace(key, scanner.get_word(tokens[0].id));
    if (!is_new) return;
    for (const Token& token : tokens.subspan(1)) {
      entry->second.append(" ").append(scanner.get_word(token.id));
    }
  });
  return strings;
}

}  // namespace pylsaspk::ngrams
