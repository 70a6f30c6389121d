// Arrow batches as records, and their columns.

#ifndef COREPOST_ARROW_HPP
#define COREPOST_ARROW_HPP

#include <array>

#include "key.hpp"

namespace corepost {

namespace detail {

template <class T>
struct Cell {
  static constexpr bool is_text =
      std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>;
  static constexpr bool is_signed = std::is_integral_v<T> && std::is_signed_v<T>;
  static constexpr corepost_cell_type type = is_text                       ? COREPOST_CELL_TEXT
                                             : std::is_same_v<T, double>   ? COREPOST_CELL_DOUBLE
                                             : is_signed && sizeof(T) == 4 ? COREPOST_CELL_INT32
                                             : is_signed && sizeof(T) == 8 ? COREPOST_CELL_INT64
                                             : std::is_unsigned_v<T> && sizeof(T) == 8
                                                 ? COREPOST_CELL_UINT64
                                                 : 0;
  static_assert(type != 0,
                "a column is read as std::int32_t, std::int64_t, std::uint64_t, double, "
                "std::string or std::string_view, or a std::optional of one");

  static T from(const corepost_cell &cell) {
    if constexpr (is_text) {
      return T(std::string_view(cell.value.text, cell.size));
    } else if constexpr (type == COREPOST_CELL_DOUBLE) {
      return cell.value.real;
    } else {
      return is_signed ? T(cell.value.integer) : T(cell.value.natural);
    }
  }
};

template <class T>
struct Cell<std::optional<T>> {
  static constexpr corepost_cell_type type = Cell<T>::type | COREPOST_CELL_OR_NULL;
  static std::optional<T> from(const corepost_cell &cell) {
    return cell.is_null ? std::nullopt : std::optional<T>(Cell<T>::from(cell));
  }
};

template <class>
struct NameOf {
  using Type = std::string;
};

}  // namespace detail

/// An Arrow array as a record, or some of its rows. A struct array is a table, and any other is one
/// column.
///
/// Copies and parts share the array, and several threads may read it at once. It is released once,
/// by whichever thread lets go of the last of them.
class ArrowBatch {
 public:
  ArrowBatch() noexcept = default;
  /// Takes over an object that holds a batch.
  explicit ArrowBatch(corepost_object *object) : object_(object, corepost_object_free) {}

  /// Takes an array and its schema over. They are released if it fails, too.
  static Result<ArrowBatch> import(ArrowArray *array, ArrowSchema *schema) {
    auto batch = detail::fetch<ArrowBatch>(corepost_arrow_import, array, schema);
    if (array && array->release) array->release(array);
    if (schema && schema->release) schema->release(schema);
    return batch;
  }

  /// Fills in the array and its schema for another consumer, which must release each. Nothing is
  /// copied, so a part gives the whole array: see selection().
  Status export_to(ArrowArray *array, ArrowSchema *schema) const noexcept {
    return Status::of(corepost_arrow_export(batch(), array, schema));
  }

  corepost_object *native() const noexcept { return object_.get(); }
  std::size_t rows() const noexcept { return corepost_arrow_rows(batch()); }
  /// Which rows of the array are a part's, in rising order. It is null if the batch has them all.
  const std::uint32_t *selection() const noexcept { return corepost_arrow_selection(batch()); }

  /// Copies the column of this name, with an item for each row. corepost_cell_type says what each
  /// type takes, and only a std::optional takes a null. A view lasts as long as the batch.
  template <class T>
  Result<std::vector<T>> column(const std::string &name) const {
    std::vector<corepost_cell> cells(rows());
    const Status status = Status::of(corepost_arrow_read(
        batch(), {name.c_str(), detail::Cell<T>::type}, cells.data(), cells.size()));
    if (!status) return status;
    std::vector<T> items;
    items.reserve(cells.size());
    for (const corepost_cell &cell : cells) items.push_back(detail::Cell<T>::from(cell));
    return {std::in_place, std::move(items)};
  }

  /// The part that has the rows for whose numbers `keep(std::size_t)` is true.
  template <class F>
  Result<ArrowBatch> filter(F keep) const {
    std::vector<std::uint8_t> kept(rows());
    for (std::size_t row = 0; row < kept.size(); row++) kept[row] = bool(keep(row));
    return detail::fetch<ArrowBatch>(corepost_arrow_filter, batch(), kept.data(), kept.size());
  }

 private:
  const corepost_arrow *batch() const noexcept { return corepost_object_arrow(native()); }

  std::shared_ptr<corepost_object> object_;
};

/// Stands where a function for the key would, for batches: their column of this name holds a `K`.
template <class K>
struct KeyColumn {
  using Key = std::conditional_t<
      detail::Cell<K>::type == COREPOST_CELL_TEXT, std::string,
      std::conditional_t<detail::Cell<K>::type == (COREPOST_CELL_TEXT | COREPOST_CELL_OR_NULL),
                         std::optional<std::string>, K>>;

  explicit KeyColumn(std::string name) : key(std::move(name)) {}
  corepost_column native() const noexcept { return {key.c_str(), detail::Cell<K>::type}; }

  std::string key;
};

/// The same for a window, which also needs the columns of the times and the values. Its aggregate
/// gets one value as it is, and any other number as a std::tuple.
template <class K, class... Values>
struct WindowColumns : KeyColumn<K> {
  WindowColumns(std::string key_name, std::string time_name,
                typename detail::NameOf<Values>::Type... value_names)
      : KeyColumn<K>(std::move(key_name)),
        time(std::move(time_name)),
        values{std::move(value_names)...} {}

  std::string time;
  std::array<std::string, sizeof...(Values)> values;
};

namespace detail {

template <class F>
inline constexpr bool is_column = false;
template <class K>
inline constexpr bool is_column<KeyColumn<K>> = true;
template <class K, class... Values>
inline constexpr bool is_column<WindowColumns<K, Values...>> = true;

/// A window's columns, as the library takes them and shows their rows.
template <class T, class K, class... Values>
struct KeyFinder<T, WindowColumns<K, Values...>> {
  static_assert(std::is_same_v<T, ArrowBatch>, "only an ArrowBatch has columns");
  using Key = typename KeyColumn<K>::Key;

  corepost_status add_window(corepost_chain *chain, const corepost_window_options &options) const {
    std::vector<corepost_column> values{corepost_column{nullptr, Cell<Values>::type}...};
    for (std::size_t at = 0; at < values.size(); at++) values[at].name = columns.values[at].c_str();
    return corepost_chain_add_column_window(chain, &options, columns.native(), columns.time.c_str(),
                                            values.data(), values.size());
  }

  static auto row_of(const corepost_record &record) {
    auto *cell = static_cast<const corepost_cell *>(record.data);
    if constexpr (sizeof...(Values) == 1) {
      return (Cell<Values>::from(*cell), ...);
    } else {
      return row_of(cell, std::index_sequence_for<Values...>());
    }
  }

  template <std::size_t... each>
  static auto row_of([[maybe_unused]] const corepost_cell *cells, std::index_sequence<each...>) {
    return std::tuple<Values...>(Cell<Values>::from(cells[each])...);
  }

  WindowColumns<K, Values...> columns;
};

}  // namespace detail

}  // namespace corepost

#endif
