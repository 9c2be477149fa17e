# cmake -DFOLDER=... -DOUTPUT=... -P embed.cmake
# Writes an initialiser {"NAME", "source"} for each NAME.cl that holds a kernel, with its includes
# spelled out, since a driver cannot read them.
file(GLOB files ${FOLDER}/*.cl)
set(entries "")
foreach(file ${files})
  file(READ ${file} source)
  if(NOT source MATCHES "\nkernel ")
    continue()
  endif()
  while(source MATCHES "#include \"([a-z_.]+)\"")
    file(READ ${FOLDER}/${CMAKE_MATCH_1} included)
    string(REPLACE "${CMAKE_MATCH_0}" "${included}" source "${source}")
  endwhile()
  get_filename_component(name ${file} NAME_WE)
  string(APPEND entries "{\"${name}\", R\"cl(${source})cl\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${entries}")
