{# Transforms the weights for the fused kernel. A work-item writes one n block of one k block. #}
{% extends "kernel.cl" %}
{% import "families/winograd/blocks.cl" as blocks with context %}

{% block views %}
{{ views.place("b", "gnk") }}
{{ views.load("b", 1) }}
{% endblock %}

{% block functions %}
{{ blocks.define_blocks() }}
{{ blocks.define_weight_transform("global") }}
{% endblock %}

{% block body %}
    const size_t block = get_group_id(0);
    transform_weight_block(job, block / K_BLOCKS * NC, block % K_BLOCKS * KC,
                           (global unaligned_vector *)job->e + block * WEIGHT_BLOCK);
{% endblock %}
