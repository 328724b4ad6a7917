// usage: patterns FILE ROUNDS. Searches and rewrites a text with Boost.Xpressive, and prints a checksum.
#include <boost/xpressive/xpressive_dynamic.hpp>
#include <fstream>
#include <iostream>
#include <iterator>

using namespace boost::xpressive;

static const char *const PATTERNS[] = {
    R"(\b[A-Z][a-z]+(?:\s+[A-Z][a-z]+)+\b)",
    R"((?i)\b(copyright|licen[sc]e|warrant(?:y|ies)|distribut\w+)\b)",
    R"(\b(\w+)\s+(?:of|to)\s+the\s+(\w+))",
    R"re("([^"]*?)"|\(([^()]*)\))re",
    R"(^\s*(\d+(?:\.\d+)*)\.\s+(.+?)$)",
    R"(\b(\w)\w*\1(?=\W))",
    R"([\w.+-]+@[\w.-]+|https?://[^\s>]+)",
};

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    std::ifstream file(argv[1]);
    const std::string text{std::istreambuf_iterator<char>(file), {}};
    size_t sum = 0;
    for (int round = std::stoi(argv[2]); round > 0; round--) {
        for (const char *pattern : PATTERNS) {
            const sregex compiled = sregex::compile(pattern);
            for (sregex_iterator match(text.begin(), text.end(), compiled), end; match != end; ++match)
                sum = sum * 31 + static_cast<size_t>(match->position() + match->length());
        }
        sum += regex_replace(text, sregex::compile(R"((\w+)ing\b)"), std::string("<$1>")).size();
    }
    std::cout << sum << '\n';
}
