// The codecs write the formats and bytes that Rust's do, whose tests read the same file.

#include <fstream>
#include <sstream>

#include "support.hpp"

namespace codec_vectors {

struct Vector {
  std::string format, bytes;
  bool is_checked = false;

  template <class T>
  void check(const T &value) {
    INFO(format);
    std::string written;
    encode(value, written);
    CHECK_EQ(Codec<T>::format(), format);
    CHECK(written == bytes);
    for (std::size_t size = 0; size <= bytes.size(); size++) {
      T read{};
      std::string_view front(bytes.data(), size);
      CHECK_EQ(decode(read, front), size == bytes.size());
      if (size == bytes.size()) CHECK((front.empty() && read == value));
    }
    is_checked = true;
  }
};

std::map<std::string, Vector> read_vectors() {
  const std::string source = __FILE__;
  std::ifstream file(source.substr(0, source.rfind('/')) + "/../codec-vectors.txt");
  std::map<std::string, Vector> all;
  for (std::string line, name, hex; std::getline(file, line);) {
    std::istringstream words(line);
    if (!(words >> name) || name[0] == '#') continue;
    words >> all[name].format;
    while (words >> hex)
      for (std::size_t at = 0; at < hex.size(); at += 2)
        all[name].bytes += char(std::stoi(hex.substr(at, 2), nullptr, 16));
  }
  return all;
}

TEST_CASE("the standard codecs agree with the vectors") {
  using Byte = std::uint8_t;
  using Bytes = std::vector<Byte>;
  auto all = read_vectors();
  all["true"].check(true);
  all["i8"].check<std::int8_t>(-2);
  all["i16"].check<std::int16_t>(-2);
  all["i32"].check<std::int32_t>(-2);
  all["i64"].check<std::int64_t>(-2);
  all["u8"].check<Byte>(1);
  all["u16"].check<std::uint16_t>(0x0201);
  all["u32"].check<std::uint32_t>(0x04030201);
  all["u64"].check<std::uint64_t>(0x0807060504030201);
  all["f32"].check(1.5f);
  all["f64"].check(1.5);
  all["no-text"].check(std::string());
  all["text"].check(std::string("\xc3\xa9"));
  all["long"].check(std::string(300, 'a'));
  all["none"].check(std::optional<Byte>());
  all["some"].check(std::optional<Byte>(7));
  all["unit"].check(std::tuple<>());
  all["pair"].check(std::pair<Byte, std::string>(7, "a"));
  all["pair"].check(std::tuple<Byte, std::string>(7, "a"));
  all["no-items"].check(Bytes());
  all["items"].check(Bytes{7, 8});
  all["items"].check(std::set<Byte>{8, 7});
  all["items"].check(std::array<Byte, 2>{7, 8});
  all["no-items"].check(std::array<Byte, 0>{});
  all["array"].check(std::array<std::array<Byte, 3>, 2>{{{1, 2, 3}, {4, 5, 6}}});
  all["item"].check(std::unordered_set<Byte>{7});
  all["map"].check(std::map<Byte, std::int8_t>{{7, 8}});
  all["map"].check(std::unordered_map<Byte, std::int8_t>{{7, 8}});
  all["nested"].check(std::make_tuple(false, std::vector<std::optional<Byte>>{7, std::nullopt},
                                      std::map<std::string, Bytes>{{"a", {8}}}));
  for (const auto &vector : all) CHECK_MESSAGE(vector.second.is_checked, vector.first);
}

TEST_CASE("an array reads only a list of its own length") {
  for (std::string_view bytes : {"\1\7\7\7", "\3\7\7\7"}) {
    std::array<std::uint8_t, 2> two;
    CHECK_FALSE(decode(two, bytes));
  }
}

}  // namespace codec_vectors
