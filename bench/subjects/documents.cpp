// usage: documents FILE ROUNDS. Parses, queries, converts and prints JSON, and prints a checksum.
#include <fstream>
#include <iostream>
#include <iterator>
#include <nlohmann/json.hpp>

using nlohmann::json;

static size_t weigh(const json &value)
{
    if (value.is_string())
        return value.get_ref<const std::string &>().size();
    if (value.is_number())
        return value.get<double>() > 100;
    size_t sum = 1;
    if (value.is_structured())
        for (const json &part : value)
            sum += weigh(part);
    return sum;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    std::ifstream file(argv[1]);
    const std::string text{std::istreambuf_iterator<char>(file), {}};
    size_t sum = 0;
    for (int round = std::stoi(argv[2]); round > 0; round--) {
        const json document = json::parse(text);
        json copy = json::from_cbor(json::to_cbor(document));
        for (json &record : copy)
            record["weight"] = weigh(record);
        sum += copy.dump().size() + (copy == document) + weigh(copy);
    }
    std::cout << sum << '\n';
}
