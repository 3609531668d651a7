# Included in llama.cpp's own project, to compile it sooner. The names here are those of the version in pyproject.toml.

# The binding forces the large "common" library on, which Coterie never calls. A plain variable outranks a forced one.
set(LLAMA_BUILD_COMMON OFF)

option(COTERIE_SHORTEN "Join libllama's sources, and optimise only those in which time is spent" ON)

# Moves the files of `sources` that match into one that includes them, so that their headers are read once.
function(coterie_join name pattern)
    set(members ${sources})
    list(FILTER members INCLUDE REGEX "${pattern}")
    list(FILTER sources EXCLUDE REGEX "${pattern}")
    list(TRANSFORM members REPLACE ".+" "#include \"\\0\"\n")
    string(JOIN "" text ${members})
    set(joined "${CMAKE_BINARY_DIR}/joined-${name}.cpp")
    file(CONFIGURE OUTPUT "${joined}" CONTENT "@text@" @ONLY)
    set_source_files_properties("${joined}" TARGET_DIRECTORY llama PROPERTIES COMPILE_OPTIONS "${ARGN}")
    set(sources ${sources} "${joined}" PARENT_SCOPE)
endfunction()

function(coterie_shorten)
    get_target_property(folder llama SOURCE_DIR)
    get_target_property(sources llama SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cpp$")
    list(TRANSFORM sources PREPEND "${folder}/" REGEX "^[^/]+$")

    # What runs for each token, and the tokenizer, stay fully optimised.
    coterie_join(caches "/llama-(kv-cache|memory|moe-cache|io)[^/]*$")
    # The rest runs once, or only describes a model's graph to ggml. It comes last, because of several copies of an
    # inline function the linker keeps the first.
    coterie_join(loading "/llama(-(adapter|arch|chat|model|model-loader|model-saver|quant))?\\.cpp$" -O0)
    coterie_join(tables "/(unicode-data|llama-grammar)\\.cpp$" -O0)
    # Apart from the others, in which they would define a name twice.
    coterie_join(twins "/models/(glm5-next|modern-bert)\\.cpp$" -O0)
    coterie_join(models "/models/[^/]+$" -O0)
    set_target_properties(llama PROPERTIES SOURCES "${sources}" UNITY_BUILD OFF)

    # Quantising is a search over sums, which run three times as fast in vectors. Only their rounding differs.
    set(vectors -fassociative-math -fno-signed-zeros -fno-trapping-math)
    if(GGML_NATIVE AND NOT APPLE AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
        list(APPEND vectors -march=native)
    endif()
    set_source_files_properties(
        "${folder}/../ggml/src/ggml-quants.c" TARGET_DIRECTORY ggml-base PROPERTIES COMPILE_OPTIONS "${vectors}"
    )
endfunction()

if(COTERIE_SHORTEN AND NOT MSVC AND CMAKE_CXX_COMPILER_ID MATCHES "^(GNU|Clang|AppleClang)$")
    cmake_language(DEFER CALL coterie_shorten)
endif()
