// Bindings of csrc/ngrams and csrc/sparse.
#include <pybind11/functional.h>
#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "bindings/arrays.hpp"
#include "bindings/topics.hpp"
#include "ngrams/inverted_index.hpp"
#include "ngrams/keys.hpp"
#include "ngrams/matching.hpp"
#include "ngrams/tokenizer.hpp"
#include "ngrams/trie.hpp"
#include "ngrams/utterances.hpp"
#include "sparse/damping.hpp"

namespace pylsaspk::bindings {
namespace {

using namespace ngrams;
using ReleaseGil = py::call_guard<py::gil_scoped_release>;

template <class Value>
std::span<const Value> view(const Array<Value>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

template <class Function>
auto call_without_gil(Function function) {
  py::gil_scoped_release release;
  return function();
}

using bindings::adopt;

template <class Value>
py::tuple adopt(Rows<Value> rows) {
  return py::make_tuple(adopt(std::move(rows.values)), adopt(std::move(rows.offsets)));
}

void bind_tokenizer(py::module_& module) {
  py::native_enum<CharacterClass>(module, "CharacterClass", "enum.Enum")
      .value("SEPARATOR", CharacterClass::kSeparator)
      .value("LINE_END", CharacterClass::kLineEnd)
      .value("SENTENCE_END", CharacterClass::kSentenceEnd)
      .value("JOINER", CharacterClass::kJoiner)
      .value("LETTER", CharacterClass::kLetter)
      .value("UNSPACED", CharacterClass::kUnspaced)
      .value("COMBINING_MARK", CharacterClass::kCombiningMark)
      .finalize();
  py::native_enum<Units>(module, "Units", "enum.Enum")
      .value("words", Units::kWords)
      .value("characters", Units::kCharacters)
      .value("auto", Units::kAuto)
      .finalize();
  py::class_<CharacterClassifier>(module, "CharacterClassifier")
      .def(py::init<std::function<CharacterClass(std::uint32_t)>>());
  py::class_<TokenOptions>(module, "TokenOptions")
      .def(py::init<Units, bool, bool, bool, bool, bool>());
  py::class_<Corpus>(module, "Corpus")
      .def(py::init(&tokenize), ReleaseGil())
      .def("get_words", [](const Corpus& corpus) { return corpus.lexicon.words(); })
      .def("get_tokens", [](const Corpus& corpus) { return adopt(corpus.texts.values); });
}

void bind_keys(py::module_& module) {
  module.def("list_keys", [](const Corpus& corpus, Orders orders) {
    return adopt(call_without_gil([&] { return list_keys(corpus, orders); }));
  });
  module.def("decode_keys", &decode_keys, ReleaseGil());
  module.def("locate", [](const Array<Key>& keys, const Array<Key>& vocabulary) {
    Array<std::int64_t> indices(keys.size());
    call_without_gil(
        [&, out = indices.mutable_data()] { locate(view(keys), view(vocabulary), out); });
    return indices;
  });
}

void bind_utterances(py::module_& module) {
  py::class_<UtteranceOptions>(module, "UtteranceOptions")
      .def(py::init<Orders, bool, std::vector<std::string>, std::vector<std::string>>());
  module.def("count_utterances", [](const Corpus& corpus, const UtteranceOptions& options) {
    UtteranceCounts rows = call_without_gil([&] { return count_utterances(corpus, options); });
    return py::make_tuple(adopt(std::move(rows.keys.values)), adopt(std::move(rows.keys.offsets)),
                          adopt(std::move(rows.counts)), adopt(std::move(rows.utterance_hashes)),
                          adopt(std::move(rows.long_utterances.values)),
                          adopt(std::move(rows.long_utterances.offsets)));
  });
  module.def("spell_utterances", &decode_utterance_keys, ReleaseGil());
}

template <class Label>
using CountArrays = std::tuple<Array<Label>, Array<std::int32_t>, Array<std::int64_t>>;

template <class Label>
CountRows<Label> view(const CountArrays<Label>& arrays) {
  const auto& [labels, counts, offsets] = arrays;
  return {view(labels), view(counts), view(offsets)};
}

using WeightArrays =
    std::tuple<Array<double>, Array<double>, Array<std::int64_t>, CountArrays<std::uint16_t>>;

// With no `keys` argument, the labels of `texts` are term indices.
template <class... Keys>
void add_weighted_columns(
    Array<double> sums, const WeightArrays& arrays,
    const CountArrays<std::conditional_t<sizeof...(Keys) == 0, Id, Key>>& texts,
    const Array<std::int64_t>& text_indices, const Keys&... keys) {
  if (sums.ndim() != 2 || sums.shape(0) != text_indices.size())
    throw py::index_error("sums must have one row for each text index");
  const auto& [model_weights, background_scales, rows, table] = arrays;
  const Weights weights{view(model_weights), view(background_scales), view(rows), view(table),
                        static_cast<std::size_t>(sums.shape(1))};
  double* const out = sums.mutable_data();
  py::gil_scoped_release release;
  add_columns(view(keys)..., weights, view(texts), view(text_indices), out);
}

void bind_matching(py::module_& module) {
  module.def("sum_weights",
             [](const Array<Key>& terms, const Array<double>& weights,
                const CountArrays<Key>& texts, const Array<std::int64_t>& text_indices) {
               Array<double> sums(text_indices.size());
               call_without_gil([&, out = sums.mutable_data()] {
                 sum_weights(view(terms), view(weights), view(texts), view(text_indices), out);
               });
               return sums;
             });
  module.def("add_indexed_columns", &add_weighted_columns<>);
  module.def("add_keyed_columns", &add_weighted_columns<Array<Key>>);
}

using SparseArrays = std::tuple<Array<std::uint32_t>, Array<float>, Array<std::int64_t>>;

sparse::Rows view(const SparseArrays& arrays) {
  const auto& [columns, values, offsets] = arrays;
  return {columns.data(), values.data(), offsets.data()};
}

void bind_sparse(py::module_& module) {
  module.attr("DIRECT_COLUMNS") = sparse::kDirectColumns;
  module.attr("FIRST_TERM") = sparse::kFirstTerm;
  module.attr("GROUP_ROWS") = sparse::kGroupRows;
  module.def("dot_pairs", [](const SparseArrays& a, const SparseArrays& b,
                             const Array<std::int64_t>& i, const Array<std::int64_t>& j) {
    Array<double> products(i.size());
    const sparse::Trials trials{i.data(), j.data(), products.mutable_data(), i.size()};
    call_without_gil([&] {
      simd::dispatch([&](auto target) { sparse::dot_pairs<target()>(view(a), view(b), trials); });
    });
    return products;
  });
  module.def("damp_rows", [](const SparseArrays& rows, const Array<std::int64_t>& groups,
                             const Array<double>& energies, const Array<float>& directions,
                             std::size_t damped_count, const Array<float>& restore_weights,
                             const Array<float>& singleton_weights) {
    const sparse::Damping damping{directions.data(),
                                  static_cast<std::size_t>(directions.shape(0)),
                                  static_cast<std::size_t>(directions.shape(1)),
                                  damped_count,
                                  restore_weights.data(),
                                  view(singleton_weights)};
    auto out = call_without_gil(
        [&] { return damp_rows(view(rows), view(groups), view(energies), damping); });
    return py::make_tuple(adopt(std::move(out.columns)), adopt(std::move(out.values)),
                          adopt(std::move(out.offsets)), adopt(std::move(out.scales)));
  });
}

void bind_vocabulary(py::module_& module) {
  py::class_<InvertedIndex>(module, "InvertedIndex")
      .def(py::init<const std::vector<Corpus*>&, std::size_t>(), ReleaseGil())
      .def("get_words", &InvertedIndex::words)
      .def("get_offsets",
           [](const InvertedIndex& inverted_index) { return adopt(inverted_index.offsets()); })
      .def("build_subtrees", [](const InvertedIndex& inverted_index, Id first, Id last,
                                Orders orders) {
        Subtrees subtrees =
            call_without_gil([&] { return inverted_index.build_subtrees(first, last, orders); });
        return py::make_tuple(adopt(std::move(subtrees.orders)), adopt(std::move(subtrees.words)),
                              adopt(std::move(subtrees.lengths)), adopt(std::move(subtrees.texts)),
                              adopt(std::move(subtrees.counts)));
      });
  py::class_<Trie>(module, "Trie")
      .def(
          py::init([](const std::vector<std::string>& words, const Array<std::uint8_t>& node_orders,
                      const Array<Id>& node_words, Orders orders) {
            return Trie(words, view(node_orders), view(node_words), orders);
          }))
      .def("count_ngrams", [](const Trie& trie, const Corpus& corpus) {
        CountMatrix matrix = call_without_gil([&] { return trie.count_ngrams(corpus); });
        return py::make_tuple(adopt(std::move(matrix.counts)),
                              adopt(std::move(matrix.columns.values)),
                              adopt(std::move(matrix.columns.offsets)));
      });
}

}  // namespace

void bind_ngrams(py::module_ module) {
  module.attr("MAX_ORDER") = kMaxOrder;
  module.attr("BREAK") = kBreak;
  py::class_<Orders>(module, "Orders")
      .def(py::init<int, int, bool>())
      .def("get_min_order", &Orders::get_min_order);
  bind_tokenizer(module);
  bind_keys(module);
  bind_utterances(module);
  bind_matching(module);
  bind_sparse(module);
  bind_vocabulary(module);
}

}  // namespace pylsaspk::bindings
