/* Heavy C++ for g++ to compile: JSON and regular expressions, both all templates. */
#include <future>
#include <iostream>
#include <nlohmann/json.hpp>
#include <regex>
#include <unordered_map>
int main(int c, char **v)
{
    auto j = nlohmann::json::parse(std::cin);
    std::regex r(v[1]);
    std::cout << j.dump(2) << std::regex_match(v[2], r);
    auto b = nlohmann::json::to_cbor(j);
    auto k = nlohmann::json::from_cbor(b);
    std::cout << nlohmann::json::diff(j, k).flatten();
    auto f = std::async([&] { return nlohmann::json::from_msgpack(b); });
    std::cout << f.get();
}
