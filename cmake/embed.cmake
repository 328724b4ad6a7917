# usage: cmake -DFOLDER=src/view/web/page -DOUTPUT=FILE.c -P embed.cmake
# Writes the definitions that src/view/web/embedded.h declares.

function(add_array name text)
    string(HEX "${text}" digits)
    string(REGEX REPLACE "(................................)" "\\1\n" digits "${digits}")
    string(REGEX REPLACE "([0-9a-f][0-9a-f])" "'\\\\x\\1'," bytes "${digits}")
    set(source "${source}const char ${name}[] = {\n${bytes}0};\n" PARENT_SCOPE)
endfunction()

file(READ ${FOLDER}/page.html page)
file(READ ${FOLDER}/page.css style)
string(REPLACE "<link rel=\"stylesheet\" href=\"page.css\">" "<style>\n${style}</style>" page "${page}")
file(GLOB scripts RELATIVE ${FOLDER} ${FOLDER}/*.js)
foreach(name ${scripts})
    file(READ ${FOLDER}/${name} script)
    string(REPLACE "<script src=\"${name}\">" "<script>\n${script}" page "${page}")
endforeach()
file(READ ${FOLDER}/picture.css picture_style)

set(source "#include \"view/web/embedded.h\"\n")
add_array(embedded_page "${page}")
add_array(embedded_picture_style "${picture_style}")
file(WRITE ${OUTPUT} "${source}")
