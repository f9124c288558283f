FROM debian:12-slim AS build
# Debian 12's own GCC and CMake are too old. The compiler is pointed at Debian's headers and libraries.
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && \
    micromamba create --yes --quiet --channel conda-forge --prefix /opt/gcc gxx=16 && \
    micromamba create --yes --quiet --channel conda-forge --prefix /opt/cmake cmake=4.4 && \
    ln -s /opt/cmake/bin/cmake /opt/cmake/bin/cpack /usr/local/bin/ && \
    echo /opt/gcc/lib >/etc/ld.so.conf.d/00-gcc.conf && ldconfig
ENV CXX=/opt/gcc/bin/g++ CXXFLAGS=--sysroot=/
WORKDIR /source
COPY . .
RUN ./dev package

FROM debian:12-slim
COPY --from=build /source/build/stockade_*.deb /tmp/
RUN apt-get update && \
    apt-get install --yes --no-install-recommends ca-certificates /tmp/stockade_*.deb && \
    rm -r /var/lib/apt/lists/* /tmp/stockade_*.deb && \
    install --directory --owner=stockade --group=stockade /var/lib/stockade

USER stockade
WORKDIR /var/lib/stockade
VOLUME /var/lib/stockade
EXPOSE 8080 9324 9901
ENTRYPOINT ["stockade"]
CMD ["serve", "-c", "/etc/stockade/stockade.toml"]
