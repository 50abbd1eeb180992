# Renews base with its distribution's updates. Where mmdebstrap cannot serve, ORIGIN is template.base_image.
ARG ORIGIN=base
FROM $ORIGIN
ENV LANG=C.UTF-8
COPY build /tmp/build-base
RUN bash /tmp/build-base --within && rm /tmp/build-base
