# usage: cmake -DFOLDER=src/view/web/page -DOUTPUT=FILE.c -P embed.cmake
# Writes the definitions that src/view/web/embedded.h declares.
cmake_policy(SET CMP0057 NEW) # if(IN_LIST)

function(add_array name text)
    string(HEX "${text}" digits)
    string(REGEX REPLACE "(................................)" "\\1\n" digits "${digits}")
    string(REGEX REPLACE "([0-9a-f][0-9a-f])" "'\\\\x\\1'," bytes "${digits}")
    set(source "${source}const char ${name}[] = {\n${bytes}0};\n" PARENT_SCOPE)
endfunction()

file(READ ${FOLDER}/page.html page)
file(READ ${FOLDER}/page.css style)
string(REPLACE "<link rel=\"stylesheet\" href=\"page.css\">" "<style>\n${style}</style>" page "${page}")

# A page that is one file cannot import, so the modules become one, each after those that it imports.
function(add_module name)
    list(APPEND added ${name})
    file(READ ${FOLDER}/${name} module)
    string(REGEX MATCHALL "from \"\\./[a-z_]+\\.js" imports "${module}")
    list(TRANSFORM imports REPLACE "from \"\\./" "")
    foreach(import ${imports})
        if(NOT import IN_LIST added)
            add_module(${import})
        endif()
    endforeach()
    string(REGEX REPLACE "\nimport {[^}]*} from [^\n]*" "" module "${module}")
    string(REPLACE "\nexport " "\n" module "${module}")
    set(script "${script}\n${module}" PARENT_SCOPE)
    set(added ${added} PARENT_SCOPE)
endfunction()

add_module(main.js)
string(REPLACE "<script type=\"module\" src=\"main.js\">" "<script type=\"module\">${script}" page "${page}")
file(READ ${FOLDER}/picture.css picture_style)

set(source "#include \"view/web/embedded.h\"\n")
add_array(embedded_page "${page}")
add_array(embedded_picture_style "${picture_style}")
file(WRITE ${OUTPUT} "${source}")
